opscope_layer(base LIBRARIES json utf8proc)
target_link_libraries(opscope_base PUBLIC Threads::Threads)
