opscope_layer(import USES model LIBRARIES fmt isal protozero simdjson xxhash zstd)
