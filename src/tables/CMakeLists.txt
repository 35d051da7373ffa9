opscope_public_library(opscope_tables tables.cpp)
target_link_libraries(opscope_tables PUBLIC opscope PRIVATE opscope_import_native opscope_report opscope_dep_fmt)
set_target_properties(opscope_tables PROPERTIES EXPORT_NAME tables INSTALL_RPATH "$ORIGIN;$ORIGIN/opscope")
add_library(opscope::tables ALIAS opscope_tables)
