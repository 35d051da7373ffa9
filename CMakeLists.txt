cmake_minimum_required(VERSION 3.22)
project(opscope VERSION 0.1.0 LANGUAGES C CXX)

option(OPSCOPE_BUILD_COMMAND "Build the opscope command; off builds the recorder alone" ${PROJECT_IS_TOP_LEVEL})
option(OPSCOPE_BUILD_TESTS "Build the tests and benchmarks" OFF)
set(OPSCOPE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)
include(cmake/layer.cmake)

add_subdirectory(src/base)
add_subdirectory(src/format)
add_subdirectory(src/recorder)

if(OPSCOPE_BUILD_COMMAND)
  add_subdirectory(src/model)
  add_subdirectory(src/import)
  add_subdirectory(src/analysis)
  add_subdirectory(src/report)
  add_subdirectory(src/cli)
  add_subdirectory(adapters)
  add_subdirectory(examples)
endif()

include(cmake/install.cmake)

if(OPSCOPE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
