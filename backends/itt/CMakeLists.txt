opscope_part(opscope_itt collector.cpp)
