if(NOT OPSCOPE_NVTX_INCLUDE)
  return()
endif()

opscope_part(opscope_nvtx injection.cpp texts.cpp)
target_include_directories(opscope_nvtx SYSTEM PRIVATE ${OPSCOPE_NVTX_INCLUDE})
