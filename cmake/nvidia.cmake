# NVIDIA's headers, from the CUDA toolkit or from PyPI's packages of it. Nothing of NVIDIA's is linked.
# Sets OPSCOPE_NVTX_INCLUDE, and OPSCOPE_CUDA_INCLUDES if CUPTI's headers and all that they include are there.

option(OPSCOPE_WITH_CUDA "Build the CUDA and NVTX parts if their headers are found" ON)
if(NOT OPSCOPE_WITH_CUDA)
  set(OPSCOPE_NVTX_INCLUDE "")
  return()
endif()

set(tools "$ENV{OPSCOPE_TOOLS_DIR}" "$ENV{XDG_CACHE_HOME}/opscope-dev" "$ENV{HOME}/.cache/opscope-dev")
list(TRANSFORM tools APPEND /cuda)
set(places PATHS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda ${CMAKE_PREFIX_PATH} ${tools}
           PATH_SUFFIXES include extras/CUPTI/include nvidia/cu13/include)

find_path(OPSCOPE_NVTX_INCLUDE nvtx3/nvToolsExt.h ${places})
find_path(OPSCOPE_CUPTI_INCLUDE cupti.h ${places})
find_path(OPSCOPE_CUDA_INCLUDE cuda.h ${places})
find_path(OPSCOPE_CRT_INCLUDE crt/host_defines.h ${places})
if(OPSCOPE_CUPTI_INCLUDE AND OPSCOPE_CUDA_INCLUDE AND OPSCOPE_CRT_INCLUDE)
  set(OPSCOPE_CUDA_INCLUDES ${OPSCOPE_CUPTI_INCLUDE} ${OPSCOPE_CUDA_INCLUDE} ${OPSCOPE_CRT_INCLUDE})
endif()
if(OPSCOPE_BUILD_COMMAND AND NOT (OPSCOPE_CUDA_INCLUDES AND OPSCOPE_NVTX_INCLUDE))
  message(WARNING "The CUDA and NVTX back ends are left out. `scripts/setup cuda` installs the headers that they need.")
endif()
