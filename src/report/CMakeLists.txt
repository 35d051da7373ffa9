opscope_layer(report USES analysis LIBRARIES fmt xxhash)
