opscope_layer(base)
target_link_libraries(opscope_base PUBLIC Threads::Threads)
