stridewise_test(targets stridewise_search stridewise_test_program stridewise_test_plugins)

# Named libtpu.so, so that it counts as a TPU's plugin.
set(aborting_compiler "")
if(pjrt_include)
  add_library(tpu MODULE aborting_compiler/plugin.cpp)
  use_pjrt_header(tpu)
  target_link_libraries(tpu PRIVATE ${CMAKE_DL_LIBS})
  add_dependencies(targets_test tpu)
  set(aborting_compiler $<TARGET_FILE:tpu>)
endif()
target_compile_definitions(targets_test PRIVATE STRIDEWISE_ABORTING_COMPILER="${aborting_compiler}")
