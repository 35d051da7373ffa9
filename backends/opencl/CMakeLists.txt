if(NOT OPSCOPE_HAS_OPENCL)
  return()
endif()

# It reaches OpenCL only through the table that the loader gives it, so it links nothing of OpenCL's.
add_library(opscope_opencl MODULE layer.cpp queues.cpp commands.cpp)
target_include_directories(opscope_opencl SYSTEM PRIVATE ${OpenCL_INCLUDE_DIR})
target_compile_definitions(opscope_opencl PRIVATE CL_TARGET_OPENCL_VERSION=300)
target_link_libraries(opscope_opencl PRIVATE opscope)
target_link_options(opscope_opencl PRIVATE -Wl,-z,nodelete)
set_target_properties(opscope_opencl PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/opscope
                      INSTALL_RPATH "$ORIGIN/..")
install(TARGETS opscope_opencl LIBRARY DESTINATION lib/opscope)
