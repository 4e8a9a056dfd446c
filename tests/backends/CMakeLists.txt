# What the tests of both back ends share.
add_library(stridewise_test_backends STATIC support/backends.cpp support/plain_model.cpp support/scenario.cpp)
target_link_libraries(stridewise_test_backends PUBLIC stridewise_test_plugins stridewise_cpu stridewise_xla_backend)
target_compile_options(stridewise_test_backends PRIVATE -O1)  # it computes the references

add_subdirectory(engine)
