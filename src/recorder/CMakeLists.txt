add_library(opscope_headers INTERFACE)
target_include_directories(opscope_headers INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

opscope_layer(recorder USES format headers LIBRARIES xxhash)

add_library(opscope SHARED api.cpp)
add_library(opscope::opscope ALIAS opscope)
target_link_libraries(opscope PRIVATE opscope_recorder)
target_include_directories(opscope PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_definitions(opscope PRIVATE OPSCOPE_VERSION="${PROJECT_VERSION}")
# nodelete: threads keep destructors and a mapping of the library's, so dlclose must leave it loaded.
target_link_options(opscope PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    -Wl,--gc-sections -Wl,-z,nodelete)
set_target_properties(opscope PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
