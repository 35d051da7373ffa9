opscope_layer(analysis USES model)
