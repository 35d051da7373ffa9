opscope_layer(import USES format model import_native LIBRARIES archive csv fmt isal protozero simdjson sqlite xxhash zstd EXCEPT native)
opscope_join_folders(opscope_import ascend ascend_db csv)
opscope_join_folders(opscope_import database nsight ranges rocprof)
opscope_join_folders(opscope_import import archive dumps stored xplane)

# The reader of our own format stands apart, so that the recorder's tests build without the other readers.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS native/*.cpp)
add_library(opscope_import_native STATIC ${sources})
opscope_by_folder(opscope_import_native)
opscope_join_folders(opscope_import_native native files windows)
target_include_directories(opscope_import_native PUBLIC ${PROJECT_BINARY_DIR}/layers/import)
target_link_libraries(opscope_import_native PUBLIC opscope_format opscope_model PRIVATE opscope_dep_fmt)
opscope_lean_passes(opscope_import opscope_import_native)
