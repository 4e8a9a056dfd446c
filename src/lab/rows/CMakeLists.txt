stridewise_module(rows stridewise_config)

# The stamp is renewed when configuring and at every build, but its file changes only with the commit.
set(stamp ${CMAKE_CURRENT_BINARY_DIR}/build_stamp.h)
set(renew_stamp ${CMAKE_COMMAND} -DSOURCE_DIR=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION}
    -DOUTPUT=${stamp} -P ${PROJECT_SOURCE_DIR}/cmake/build_stamp.cmake)
execute_process(COMMAND ${renew_stamp})
add_custom_target(stridewise_build_stamp COMMAND ${renew_stamp} BYPRODUCTS ${stamp} VERBATIM)
add_dependencies(stridewise_rows stridewise_build_stamp)
target_include_directories(stridewise_rows PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
