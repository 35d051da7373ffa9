# A libFuzzer program from each NAME_fuzzer.cpp. scripts/fuzz configures a build for them; other builds only
# compile the sources on request, which keeps them known to clang-tidy.
file(GLOB fuzzers CONFIGURE_DEPENDS *_fuzzer.cpp)
foreach(source ${fuzzers})
  get_filename_component(name ${source} NAME_WE)
  if(OPSCOPE_SANITIZE MATCHES "fuzzer")
    add_executable(${name} ${source})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT EXCLUDE_FROM_ALL ${source})
  endif()
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  set(readers opscope_import)
  if(name STREQUAL native_fuzzer)
    set(readers opscope_import_native)
  endif()
  target_link_libraries(${name} PRIVATE ${readers} opscope_dep_fmt opscope_dep_protozero
                                        opscope_dep_simdjson opscope_dep_zstd)
endforeach()
