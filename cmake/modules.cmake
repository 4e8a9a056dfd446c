# Compiler settings, and the function that turns a folder of src/ into a library.

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/pjrt.cmake)

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
if(STRIDEWISE_WERROR)
  add_compile_options(-Werror)
endif()
if(STRIDEWISE_SANITIZE)
  add_compile_options(-fsanitize=${STRIDEWISE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${STRIDEWISE_SANITIZE})
endif()

# stridewise_module(NAME LIBRARIES...): the library stridewise_NAME, from every source file of this folder.
function(stridewise_module name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  if(NOT sources)
    add_library(stridewise_${name} INTERFACE)
    target_link_libraries(stridewise_${name} INTERFACE ${ARGN})
    return()
  endif()
  add_library(stridewise_${name} STATIC ${sources})
  target_include_directories(stridewise_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(stridewise_${name} PUBLIC ${ARGN})
endfunction()
