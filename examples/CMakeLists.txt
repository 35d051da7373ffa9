set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(train_spirals train_spirals.cpp)
target_link_libraries(train_spirals PRIVATE opscope::opscope)

add_executable(batching_server batching_server.cpp)
target_link_libraries(batching_server PRIVATE opscope::opscope Threads::Threads)

add_library(timer_backend MODULE timer_backend.c)
target_link_libraries(timer_backend PRIVATE opscope::opscope)
set_target_properties(timer_backend PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

if(OPSCOPE_HAS_OPENCL)
  add_executable(example_runtime runtime/device.cpp runtime/compiler.cpp runtime/main.cpp)
  target_link_libraries(example_runtime PRIVATE opscope::opscope opscope::tables OpenCL::OpenCL)
endif()
