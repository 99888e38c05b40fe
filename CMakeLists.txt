cmake_minimum_required(VERSION 3.22)
project(Spool VERSION 0.1.0 LANGUAGES CXX)

option(SPOOL_BUILD_TOOLS "Build the spool command and the examples" ${PROJECT_IS_TOP_LEVEL})
option(SPOOL_BUILD_TESTS "Build the tests" OFF)
option(SPOOL_BUILD_BENCHMARKS "Build the benchmark suites" OFF)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

# Compiling is mostly reading the standard headers, so each target's sources go in a few large pieces.
# Private names must therefore differ within a target.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 20)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
add_compile_options(-Wall -Wextra -Wconversion -Wshadow)

add_subdirectory(engine)
if(SPOOL_BUILD_TOOLS OR SPOOL_BUILD_TESTS OR SPOOL_BUILD_BENCHMARKS)
  add_subdirectory(tools)
endif()
if(SPOOL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(SPOOL_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
