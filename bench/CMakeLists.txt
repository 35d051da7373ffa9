# Built on request, by scripts/bench.
find_package(benchmark REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

foreach(name scope_cost scope_tail recorder_memory backend_cost request_cost)
  add_executable(${name} EXCLUDE_FROM_ALL ${name}.cpp)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE opscope)
endforeach()
target_link_libraries(scope_cost PRIVATE opscope_import benchmark::benchmark)
target_link_libraries(backend_cost PRIVATE opscope_import_native)

add_executable(scope_loop EXCLUDE_FROM_ALL peers/scope_loop.cpp)
target_link_libraries(scope_loop PRIVATE opscope opscope_base)

add_executable(bare_scan EXCLUDE_FROM_ALL bare_scan.cpp)
target_link_libraries(bare_scan PRIVATE opscope_dep_sqlite)

# The tests use these two as well.
add_executable(long_trace long_trace.cpp)
target_link_libraries(long_trace PRIVATE opscope)
add_executable(many_ranks many_ranks.cpp)
target_link_libraries(many_ranks PRIVATE opscope_import opscope_export)

if(OPSCOPE_HAS_OPENCL)
  add_executable(opencl_launches EXCLUDE_FROM_ALL opencl_launches.cpp)
  target_link_libraries(opencl_launches PRIVATE OpenCL::OpenCL)
  add_executable(opencl_queues EXCLUDE_FROM_ALL predict/opencl_queues.cpp)
  target_link_libraries(opencl_queues PRIVATE OpenCL::OpenCL opscope)
endif()

if(TARGET cuda_stand_in)
  add_executable(cuda_records EXCLUDE_FROM_ALL cuda_records.cpp)
  target_include_directories(cuda_records PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(cuda_records PRIVATE opscope opscope_format cuda_stand_in)
  add_dependencies(cuda_records opscope_cuda)
endif()
