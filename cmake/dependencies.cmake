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

# The static zstd and utf8proc, and the others that are only headers, keep libopscope free of other shared libraries.
opscope_dependency(zstd HEADER zstd.h LIBRARY libzstd.a zstd PACKAGE libzstd-dev)
opscope_dependency(xxhash HEADER xxhash.h PACKAGE libxxhash-dev)
target_compile_definitions(opscope_dep_xxhash INTERFACE XXH_INLINE_ALL)
opscope_dependency(utf8proc HEADER utf8proc.h LIBRARY libutf8proc.a utf8proc PACKAGE libutf8proc-dev)
opscope_dependency(json HEADER nlohmann/json.hpp PACKAGE nlohmann-json3-dev)

if(OPSCOPE_BUILD_COMMAND)
  opscope_dependency(fmt HEADER fmt/format.h LIBRARY fmt PACKAGE libfmt-dev)
  opscope_dependency(cli11 HEADER CLI/CLI.hpp PACKAGE libcli11-dev)
  opscope_dependency(simdjson HEADER simdjson.h LIBRARY simdjson PACKAGE libsimdjson-dev)
  opscope_dependency(isal HEADER isa-l/igzip_lib.h LIBRARY isal PACKAGE libisal-dev)
  opscope_dependency(protozero HEADER protozero/pbf_reader.hpp PACKAGE libprotozero-dev)
  opscope_dependency(pfr HEADER boost/pfr/core.hpp PACKAGE "libboost-dev 1.75 or later, or libboost1.81-dev")
  opscope_dependency(csv HEADER csv.h LIBRARY csv PACKAGE libcsv-dev)
  opscope_dependency(sqlite HEADER sqlite3.h LIBRARY sqlite3 PACKAGE libsqlite3-dev)

  # The shared libarchive would bring libxml2 and ICU into the installed tree. Of the static one, tar and zip need only
  # these small libraries.
  opscope_dependency(archive HEADER archive_entry.h LIBRARY libarchive.a archive PACKAGE libarchive-dev)
  if(OPSCOPE_archive_LIBRARY MATCHES "\\.a$")
    opscope_dependency(zlib HEADER zlib.h LIBRARY z PACKAGE zlib1g-dev)
    opscope_dependency(bzip2 HEADER bzlib.h LIBRARY bz2 PACKAGE libbz2-dev)
    opscope_dependency(lzma HEADER lzma.h LIBRARY lzma PACKAGE liblzma-dev)
    opscope_dependency(nettle HEADER nettle/aes.h LIBRARY nettle PACKAGE nettle-dev)
    target_link_libraries(opscope_dep_archive INTERFACE opscope_dep_zlib opscope_dep_bzip2 opscope_dep_lzma opscope_dep_nettle
                                                        opscope_dep_zstd)
  endif()

  find_package(OpenCL QUIET)
  if(OpenCL_FOUND AND EXISTS ${OpenCL_INCLUDE_DIR}/CL/cl_layer.h AND EXISTS ${OpenCL_INCLUDE_DIR}/CL/opencl.hpp)
    set(OPSCOPE_HAS_OPENCL ON)
  else()
    message(WARNING "The OpenCL back end and the example runtime are left out. Install ocl-icd-opencl-dev for them.")
  endif()
endif()
