stridewise_test(api stridewise::stridewise)

add_executable(continue_prompts ${PROJECT_SOURCE_DIR}/examples/library/continue_prompts.cpp)
target_link_libraries(continue_prompts PRIVATE stridewise::stridewise)
