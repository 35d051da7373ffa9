opscope_layer(analysis USES model LIBRARIES fmt)
