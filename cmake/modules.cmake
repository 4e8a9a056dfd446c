# Compiler settings, and the function that turns a folder of src/ into a library.

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/pjrt.cmake)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
elseif(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  add_compile_options(-O2)  # a project that names no build type still wants a fast engine
endif()

# One translation unit for each folder, since most of a file's time goes into the same few headers.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
if(STRIDEWISE_WERROR)
  add_compile_options(-Werror)
endif()
if(STRIDEWISE_SANITIZE)
  add_compile_options(-fsanitize=${STRIDEWISE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_definitions(STRIDEWISE_SANITIZED)
  add_link_options(-fsanitize=${STRIDEWISE_SANITIZE})
endif()

# stridewise_headers(NAME OPTIONS HEADER...): precompiles cmake/precompiled.h and more headers. They serve only
# targets with the same options, so `use_headers` gives a target both.
function(stridewise_headers name options)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
  target_precompile_headers(${name} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h ${ARGN})
  # Hidden symbols cannot be replaced at load time, so code for the shared library is inlined as a program's is.
  target_compile_options(${name} PUBLIC -fvisibility=hidden ${options})
endfunction()

function(use_headers target headers)
  target_precompile_headers(${target} REUSE_FROM ${headers})
  target_compile_options(${target} PRIVATE $<TARGET_PROPERTY:${headers},INTERFACE_COMPILE_OPTIONS>)
endfunction()

stridewise_headers(stridewise_headers "${STRIDEWISE_COVERAGE}")
stridewise_headers(stridewise_unoptimized_headers -O0)

# With STRIDEWISE_QUICK, only the libraries that touch every weight, token or logit are optimized.
set(hot_modules base model tokenizer jinja engine cpu inference)

# stridewise_module(NAME LIBRARIES...): the library stridewise_NAME, from every source file of this folder.
function(stridewise_module name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(stridewise_${name} STATIC ${sources})
  target_include_directories(stridewise_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(stridewise_${name} PUBLIC ${ARGN})
  if(STRIDEWISE_QUICK AND NOT name IN_LIST hot_modules)
    use_headers(stridewise_${name} stridewise_unoptimized_headers)
  else()
    use_headers(stridewise_${name} stridewise_headers)
  endif()
endfunction()
