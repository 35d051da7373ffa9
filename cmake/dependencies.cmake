# Third-party libraries. Each becomes a target named opscope_dep_NAME.

find_package(Threads REQUIRED)

# opscope_dependency(NAME HEADER file PACKAGE debian-package [LIBRARY names...])
function(opscope_dependency name)
  cmake_parse_arguments(ARG "" "HEADER;PACKAGE" "LIBRARY" ${ARGN})
  find_path(OPSCOPE_${name}_INCLUDE ${ARG_HEADER})
  if(ARG_LIBRARY)
    find_library(OPSCOPE_${name}_LIBRARY NAMES ${ARG_LIBRARY})
  endif()
  if(NOT OPSCOPE_${name}_INCLUDE OR (ARG_LIBRARY AND NOT OPSCOPE_${name}_LIBRARY))
    message(FATAL_ERROR "opscope needs ${name}. Install ${ARG_PACKAGE} (its name on Debian and Ubuntu).")
  endif()
  add_library(opscope_dep_${name} INTERFACE)
  target_include_directories(opscope_dep_${name} SYSTEM INTERFACE ${OPSCOPE_${name}_INCLUDE})
  if(ARG_LIBRARY)
    target_link_libraries(opscope_dep_${name} INTERFACE ${OPSCOPE_${name}_LIBRARY})
  endif()
endfunction()

# The static zstd and the inline xxHash keep libopscope free of other shared libraries.
opscope_dependency(zstd HEADER zstd.h LIBRARY libzstd.a zstd PACKAGE libzstd-dev)
opscope_dependency(xxhash HEADER xxhash.h PACKAGE libxxhash-dev)
target_compile_definitions(opscope_dep_xxhash INTERFACE XXH_INLINE_ALL)

if(OPSCOPE_BUILD_COMMAND)
  opscope_dependency(fmt HEADER fmt/format.h LIBRARY fmt PACKAGE libfmt-dev)
  opscope_dependency(cli11 HEADER CLI/CLI.hpp PACKAGE libcli11-dev)
  opscope_dependency(simdjson HEADER simdjson.h LIBRARY simdjson PACKAGE libsimdjson-dev)
  opscope_dependency(isal HEADER isa-l/igzip_lib.h LIBRARY isal PACKAGE libisal-dev)
  opscope_dependency(protozero HEADER protozero/pbf_reader.hpp PACKAGE libprotozero-dev)
endif()
