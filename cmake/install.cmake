# A tree that can be moved: nothing in it names the prefix.

include(CMakePackageConfigHelpers)

install(TARGETS opscope EXPORT opscope LIBRARY DESTINATION lib)
install(DIRECTORY include/opscope DESTINATION include)
install(EXPORT opscope NAMESPACE opscope:: FILE opscope-config.cmake DESTINATION lib/cmake/opscope)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/opscope-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/opscope-config-version.cmake DESTINATION lib/cmake/opscope)
configure_file(cmake/opscope.pc.in opscope.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/opscope.pc DESTINATION lib/pkgconfig)

if(OPSCOPE_BUILD_COMMAND)
  # The command takes its shared libraries along, all but the C and C++ runtimes.
  install(TARGETS opscope_tables EXPORT opscope LIBRARY DESTINATION lib)
  configure_file(cmake/opscope-tables.pc.in opscope-tables.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/opscope-tables.pc DESTINATION lib/pkgconfig)
  if(OPSCOPE_CUDA_INCLUDES AND NOT SKBUILD)
    install(PROGRAMS scripts/gpu-check DESTINATION bin RENAME opscope-gpu-check)
    install(DIRECTORY scripts/gpu_check DESTINATION lib/opscope FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
  endif()
  install(TARGETS opscope_command RUNTIME_DEPENDENCY_SET libraries RUNTIME DESTINATION bin)
  install(RUNTIME_DEPENDENCY_SET libraries PRE_INCLUDE_REGEXES "^lib(archive|bz2|csv|fmt|isal|lzma|nettle|simdjson|sqlite3|utf8proc|z|zstd)\\."
          PRE_EXCLUDE_REGEXES "." LIBRARY DESTINATION lib/opscope)
endif()
