stridewise_module(commands stridewise_fusion stridewise_report stridewise_servers stridewise_jobs stridewise_serve)
pkg_check_modules(line_editor REQUIRED IMPORTED_TARGET libedit)
target_link_libraries(stridewise_commands PRIVATE PkgConfig::line_editor)

# CLI11's header is slow to compile, so an edit of a command must not compile it again.
find_package(CLI11 REQUIRED)
target_link_libraries(stridewise_commands PRIVATE CLI11::CLI11)
# libedit's has macros with common names.
set_source_files_properties(chat.cpp options.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(stridewise main/main.cpp)
target_link_libraries(stridewise PRIVATE stridewise_commands)
set_target_properties(stridewise PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
