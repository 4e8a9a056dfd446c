stridewise_module(serve stridewise_inference Threads::Threads)

# Beast's headers are slow to compile, and an edit of a route must not compile them again.
set_source_files_properties(http.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

file(READ chat_page.html chat_page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS chat_page.html)
file(CONFIGURE OUTPUT chat_page.h @ONLY
     CONTENT "#pragma once\ninline constexpr const char* kChatPage = R\"html(@chat_page@)html\";\n")
target_include_directories(stridewise_serve PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
