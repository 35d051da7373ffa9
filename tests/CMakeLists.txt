find_package(GTest REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# opscope_test(NAME targets...): one GoogleTest program from the sources in tests/NAME.
function(opscope_test name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(${name}_test ${sources})
  opscope_by_folder(${name}_test)
  target_include_directories(${name}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name}_test PRIVATE GTest::gtest_main ${ARGN})
  if(NOT OPSCOPE_SANITIZE)
    target_compile_options(${name}_test PRIVATE -O0)
  endif()
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()

opscope_test(model opscope_model)
opscope_test(import opscope_import opscope_dep_fmt opscope_dep_isal opscope_dep_protozero opscope_dep_zstd)
opscope_test(analysis opscope_analysis opscope_dep_fmt)
opscope_test(recorder opscope opscope_import_native opscope_dep_fmt)
# Sanitizers must let a forked child start threads, and leave crashes that a test asks for alone.
set_tests_properties(recorder PROPERTIES TIMEOUT 600 ENVIRONMENT
  "TSAN_OPTIONS=halt_on_error=1:die_after_fork=0:handle_segv=0;ASAN_OPTIONS=handle_segv=0")
add_subdirectory(cuda)
add_subdirectory(fuzz)

add_executable(fault_writer faults/writer.cpp)
target_link_libraries(fault_writer PRIVATE opscope)
add_executable(tangled_job programs/tangled_job.cpp)
target_link_libraries(tangled_job PRIVATE opscope)
add_executable(bus_errors programs/bus_errors.cpp)
target_link_libraries(bus_errors PRIVATE opscope)
add_executable(long_job programs/long_job.cpp)
target_link_libraries(long_job PRIVATE opscope)
