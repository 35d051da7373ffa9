# What `opscope run` loads into Python programs. It all goes to lib/opscope.

set(parts ${PROJECT_BINARY_DIR}/lib/opscope)

opscope_part(opscope_python python/hooks.cpp)

file(GLOB sampler CONFIGURE_DEPENDS stacks/*.cpp)
opscope_part(opscope_stacks ${sampler})
target_link_libraries(opscope_stacks PRIVATE opscope_dep_xxhash ${CMAKE_DL_LIBS} Threads::Threads)

# The Python files and the adapter's source are used as they are, so the build tree only links to them.
file(MAKE_DIRECTORY ${parts})
foreach(folder python torch)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${parts}/${folder} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)

install(DIRECTORY python DESTINATION lib/opscope FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
install(DIRECTORY torch DESTINATION lib/opscope)
