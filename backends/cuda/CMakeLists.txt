if(NOT OPSCOPE_CUDA_INCLUDES)
  return()
endif()

# It needs the toolkit's headers, and links nothing of NVIDIA's.
opscope_part(opscope_cuda activity.cpp backend.cpp buffer_pool.cpp call_hooks.cpp calls.cpp clock.cpp gpus.cpp
             graph_nodes.cpp libraries.cpp probe.cpp pytorch_link.cpp records.cpp subscription.cpp task_names.cpp)
target_include_directories(opscope_cuda SYSTEM PRIVATE ${OPSCOPE_CUDA_INCLUDES})
target_link_libraries(opscope_cuda PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
