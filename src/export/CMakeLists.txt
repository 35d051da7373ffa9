opscope_layer(export USES report LIBRARIES fmt isal protozero xxhash)
