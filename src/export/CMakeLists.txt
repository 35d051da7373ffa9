opscope_layer(export USES report format LIBRARIES fmt isal protozero xxhash)
opscope_join_folders(opscope_export export stacks)
opscope_lean_passes(opscope_export)
