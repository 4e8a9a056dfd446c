find_package(CURL REQUIRED)

stridewise_module(load stridewise_measure)
target_link_libraries(stridewise_load PRIVATE CURL::libcurl)
