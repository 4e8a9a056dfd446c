cmake_minimum_required(VERSION 3.22)
project(stridewise VERSION 0.1.0 LANGUAGES CXX)

option(STRIDEWISE_TESTS "Build the tests" ON)
option(STRIDEWISE_BENCHMARKS "Build the kernel benchmarks" OFF)
option(STRIDEWISE_WERROR "Treat compiler warnings as errors" OFF)
set(STRIDEWISE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize: address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

include(cmake/modules.cmake)

# In dependency order: a folder calls only those before it.
set(folders base config model tokenizer xla xla/stablehlo xla/hlo xla/pjrt xla/options xla/fusion engine
            backends/cpu backends/xla inference inference/targets measure results results/history results/report search
            search/tuning jobs cli)
foreach(folder IN LISTS folders)
  add_subdirectory(src/${folder})
endforeach()

if(STRIDEWISE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(STRIDEWISE_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
