# opscope_by_folder(TARGET): compiles the sources in each of the target's folders as one unit. Two files in a folder
# therefore cannot use one local name.
function(opscope_by_folder target)
  if(NOT OPSCOPE_BUILD_BY_FOLDER)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
  endforeach()
endfunction()

# opscope_join_folders(TARGET folders...): compiles these folders as one unit. Each unit costs seconds for the same headers
# and templates, so it suits folders that are seldom changed or small.
function(opscope_join_folders target first)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    get_source_file_property(folder ${source} UNITY_GROUP)
    if(folder IN_LIST ARGN)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${first})
    endif()
  endforeach()
endfunction()

# opscope_layer(NAME [USES layers...] [LIBRARIES dependencies...] [EXCEPT subfolder])
#
# Makes the static library opscope_NAME from the sources under the calling folder. Its headers are reached
# as "NAME/file.hpp" through a link in a folder of their own, so only a layer that uses it can include them.
function(opscope_layer name)
  cmake_parse_arguments(ARG "" "EXCEPT" "USES;LIBRARIES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  if(ARG_EXCEPT)
    file(GLOB_RECURSE apart ${ARG_EXCEPT}/*.cpp)
    list(REMOVE_ITEM sources ${apart})
  endif()
  add_library(opscope_${name} STATIC ${sources})
  opscope_by_folder(opscope_${name})

  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${name} SYMBOLIC)
  target_include_directories(opscope_${name} PUBLIC ${root})

  list(TRANSFORM ARG_USES PREPEND opscope_)
  list(TRANSFORM ARG_LIBRARIES PREPEND opscope_dep_)
  target_link_libraries(opscope_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_LIBRARIES})
endfunction()

# opscope_lean_passes(TARGET...): leaves out passes of GCC that take time, and make reading no faster.
function(opscope_lean_passes)
  # clang-tidy reads the flags of the build by file, and knows none of these.
  if(NOT OPSCOPE_BUILD_BY_FOLDER)
    return()
  endif()
  set(passes ipa-cp-clone ipa-icf peel-loops split-paths gcse-after-reload schedule-insns2)
  list(TRANSFORM passes PREPEND -fno-)
  foreach(target ${ARGN})
    target_compile_options(${target} PRIVATE "$<$<CXX_COMPILER_ID:GNU>:${passes}>")
  endforeach()
endfunction()

# opscope_seldom_hot(TARGET...): their code only sets up or prints, so it is compiled in less time.
function(opscope_seldom_hot)
  foreach(target ${ARGN})
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endforeach()
endfunction()

# opscope_prefer_hot_code(TARGET): the linker keeps the first copy that it meets of an inline function or a template,
# so the layers that are compiled for speed go before those that are not.
function(opscope_prefer_hot_code target)
  foreach(layer import_native analysis import model format base export report questions views)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:opscope_${layer}>)
  endforeach()
endfunction()

# opscope_public_library(NAME sources...): a shared library that exports only its C interface.
function(opscope_public_library name)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  add_library(${name} SHARED ${ARGN})
  opscope_by_folder(${name})
  add_library(opscope::${name} ALIAS ${name})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
  # nodelete: threads keep destructors and mappings of the library's, so dlclose must leave it loaded.
  target_link_options(${name} PRIVATE -Wl,--version-script=${exports} -Wl,--gc-sections -Wl,-z,nodelete)
  set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports})
endfunction()

# opscope_part(NAME sources...): a shared object under lib/opscope that `run` has a program load. It sees only the
# public headers.
function(opscope_part name)
  add_library(${name} MODULE ${ARGN})
  opscope_by_folder(${name})
  target_link_libraries(${name} PRIVATE opscope)
  target_link_options(${name} PRIVATE -Wl,-z,nodelete)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/opscope
                        INSTALL_RPATH "$ORIGIN/..")
  install(TARGETS ${name} LIBRARY DESTINATION lib/opscope)
endfunction()
