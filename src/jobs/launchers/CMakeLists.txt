stridewise_module(launchers stridewise_job_spec)

# control.sh is a file of its own so that it can be linted, and is compiled in as text.
file(READ control.sh control_script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS control.sh)
file(CONFIGURE OUTPUT control_script.h @ONLY
     CONTENT "#pragma once\ninline constexpr const char* kControlScript = R\"sh(@control_script@)sh\";\n")
target_include_directories(stridewise_launchers PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
