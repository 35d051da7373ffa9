#pragma once

#include <string>
#include <string_view>

namespace opscope::csv {

// How one file writes its numbers. "53,741" alone could be either 53.741 or 53741, so the file's other
// numbers decide: a mark groups digits only where some number shows that it does.
class NumberStyle {
 public:
  void learn(std::string_view cell);

  // The cell with a decimal point and no grouping, spaces or text marks. The view lasts until the next call.
  std::string_view plain(std::string_view cell);

 private:
  char grouping_ = 0;
  std::string scratch_;
};

}  // namespace opscope::csv
