#pragma once

#include <thread>

#include "import/reader.hpp"

namespace opscope {

// While it lives, draws a read's progress on standard error, if that is a terminal and a second has passed.
class ProgressBar {
 public:
  explicit ProgressBar(const Progress& progress);

 private:
  std::jthread drawer_;
};

}  // namespace opscope
