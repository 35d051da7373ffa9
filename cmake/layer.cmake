# opscope_layer(NAME [USES layers...] [LIBRARIES dependencies...] [EXCEPT subfolder])
#
# Makes the static library opscope_NAME from the sources under the calling folder. Its headers are reached
# as "NAME/file.hpp" through a link in a folder of their own, so only a layer that uses it can include them.
function(opscope_layer name)
  cmake_parse_arguments(ARG "" "EXCEPT" "USES;LIBRARIES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/(main|api)\\.cpp$")
  if(ARG_EXCEPT)
    file(GLOB apart ${ARG_EXCEPT}/*.cpp)
    list(REMOVE_ITEM sources ${apart})
  endif()
  add_library(opscope_${name} STATIC ${sources})

  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${name} SYMBOLIC)
  target_include_directories(opscope_${name} PUBLIC ${root})

  list(TRANSFORM ARG_USES PREPEND opscope_)
  list(TRANSFORM ARG_LIBRARIES PREPEND opscope_dep_)
  target_link_libraries(opscope_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_LIBRARIES})
endfunction()
