opscope_layer(analysis USES model LIBRARIES fmt)
opscope_join_folders(opscope_analysis findings diff kernels)
opscope_join_folders(opscope_analysis memory dumps requests)
