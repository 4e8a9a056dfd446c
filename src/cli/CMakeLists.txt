stridewise_module(commands stridewise_search)

add_executable(stridewise main/main.cpp)
target_link_libraries(stridewise PRIVATE stridewise_commands)
set_target_properties(stridewise PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
