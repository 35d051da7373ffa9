opscope_layer(model USES base LIBRARIES xxhash)
