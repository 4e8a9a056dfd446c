cmake_minimum_required(VERSION 3.22)
project(continue_prompts LANGUAGES CXX)

set(STRIDEWISE_REPOSITORY "" CACHE STRING "A git URL to build Stridewise from, in place of an installed copy")
set(STRIDEWISE_REVISION main CACHE STRING "Its branch, tag or commit")

if(STRIDEWISE_REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(stridewise GIT_REPOSITORY ${STRIDEWISE_REPOSITORY} GIT_TAG ${STRIDEWISE_REVISION})
  FetchContent_MakeAvailable(stridewise)
else()
  find_package(stridewise 0.1 REQUIRED)
endif()

add_executable(continue_prompts continue_prompts.cpp)
target_link_libraries(continue_prompts PRIVATE stridewise::stridewise)
