opscope_layer(model USES base LIBRARIES xxhash protozero)
target_link_libraries(opscope_model PUBLIC opscope_dep_pfr)
opscope_join_folders(opscope_model model packed)
opscope_lean_passes(opscope_model)
