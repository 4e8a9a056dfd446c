find_package(CURL REQUIRED)
stridewise_module(model stridewise_config CURL::libcurl)
