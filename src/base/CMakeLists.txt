opscope_layer(base LIBRARIES json)
target_link_libraries(opscope_base PUBLIC Threads::Threads)
