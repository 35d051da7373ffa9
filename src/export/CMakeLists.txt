opscope_layer(export USES report format LIBRARIES fmt isal protozero xxhash)
