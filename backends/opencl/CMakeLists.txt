if(NOT OPSCOPE_HAS_OPENCL)
  return()
endif()

# It reaches OpenCL only through the table that the loader gives it, so it links nothing of OpenCL's.
opscope_part(opscope_opencl layer.cpp queues.cpp commands.cpp command_hooks.cpp extension_hooks.cpp)
target_include_directories(opscope_opencl SYSTEM PRIVATE ${OpenCL_INCLUDE_DIR})
target_compile_definitions(opscope_opencl PRIVATE CL_TARGET_OPENCL_VERSION=300)
