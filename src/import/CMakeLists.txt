opscope_layer(import USES format model LIBRARIES fmt isal protozero simdjson xxhash zstd)
