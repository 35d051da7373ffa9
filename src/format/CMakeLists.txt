opscope_layer(format USES base LIBRARIES xxhash zstd)
