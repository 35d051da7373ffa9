#pragma once

#include <cstddef>
#include <functional>

namespace opscope {

// The cores that this process may run on.
size_t usable_cores();

// Calls work(0) to work(count - 1), spread over the usable cores. The first exception is thrown on.
void parallel_for(size_t count, const std::function<void(size_t)>& work);

// How many more cores each thread that parallel_for() has at work could have.
size_t spare_cores();

}  // namespace opscope
