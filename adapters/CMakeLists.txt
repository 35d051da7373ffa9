# What `opscope run` loads into programs. It all goes to lib/opscope.

set(parts ${PROJECT_BINARY_DIR}/lib/opscope)

opscope_part(opscope_python python/hooks.cpp python/calls.cpp python/layer_calls.cpp)

opscope_part(opscope_llama llama/hooks.cpp llama/imports.cpp llama/sequences.cpp)
target_link_libraries(opscope_llama PRIVATE ${CMAKE_DL_LIBS})

file(GLOB sampler CONFIGURE_DEPENDS stacks/*.cpp)
opscope_part(opscope_stacks ${sampler})
target_link_libraries(opscope_stacks PRIVATE opscope_dep_xxhash ${CMAKE_DL_LIBS} Threads::Threads)
target_include_directories(opscope_stacks PRIVATE ${PROJECT_BINARY_DIR}/layers/base)

# It is preloaded into every process, whatever C library that has, so it names no version of one.
add_library(opscope_reach MODULE reach/carried.c reach/python.c reach/starts.c)
target_compile_definitions(opscope_reach PRIVATE _GNU_SOURCE)
target_compile_options(opscope_reach PRIVATE -fvisibility=hidden -fno-sanitize=all -fno-stack-protector
                       -U_FORTIFY_SOURCE -fno-delete-null-pointer-checks)
target_link_options(opscope_reach PRIVATE -nostdlib -fno-sanitize=all -Wl,-z,now)
# Before glibc 2.34, dlsym is there.
target_link_libraries(opscope_reach PRIVATE -Wl,--no-as-needed -l:libdl.so.2)
set_target_properties(opscope_reach PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${parts})
install(TARGETS opscope_reach LIBRARY DESTINATION lib/opscope)

# The Python files and the adapter's source are used as they are, so the build tree only links to them.
file(MAKE_DIRECTORY ${parts})
foreach(folder python torch)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${parts}/${folder} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)

install(DIRECTORY python DESTINATION lib/opscope FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
install(DIRECTORY torch DESTINATION lib/opscope)
