# Stand-ins for NVIDIA's driver and CUPTI, under the real libraries' names. One file serves as both.
if(NOT OPSCOPE_CUDA_INCLUDES)
  return()
endif()

set(folder ${PROJECT_BINARY_DIR}/tests/stand-in)
add_library(cuda_stand_in SHARED cupti.cpp driver.cpp)
target_include_directories(cuda_stand_in SYSTEM PUBLIC ${OPSCOPE_CUDA_INCLUDES})
target_include_directories(cuda_stand_in PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(cuda_stand_in PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${folder}
                      CXX_VISIBILITY_PRESET default)
file(MAKE_DIRECTORY ${folder})
file(CREATE_LINK libcuda.so.1 ${folder}/libcupti.so.13 SYMBOLIC)

# Other profilers. The back end knows PyTorch's libraries by their names.
add_library(torch_stand_in SHARED profilers.cpp)
target_link_libraries(torch_stand_in PRIVATE cuda_stand_in)
target_link_options(torch_stand_in PRIVATE -Wl,-z,relro,-z,now)
set_target_properties(torch_stand_in PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder} CXX_VISIBILITY_PRESET default)
