add_library(opscope_headers INTERFACE)
target_include_directories(opscope_headers INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

opscope_layer(recorder USES format headers LIBRARIES xxhash json EXCEPT api)
opscope_join_folders(opscope_recorder control live steps)
opscope_join_folders(opscope_recorder recorder devices store write)

if(OPSCOPE_NVTX_INCLUDE)
  target_include_directories(opscope_recorder SYSTEM PRIVATE ${OPSCOPE_NVTX_INCLUDE})
  target_compile_definitions(opscope_recorder PRIVATE OPSCOPE_HAS_NVTX)
endif()

file(GLOB api CONFIGURE_DEPENDS api/*.cpp)
opscope_public_library(opscope ${api})
target_link_libraries(opscope PRIVATE opscope_recorder ${CMAKE_DL_LIBS})
target_compile_definitions(opscope PRIVATE OPSCOPE_VERSION="${PROJECT_VERSION}")
