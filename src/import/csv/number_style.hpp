#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opscope::csv {

// How a table writes its numbers. "53,741" alone could be either 53.741 or 53741, so other numbers decide: a
// mark groups digits only where they show that it does. A spreadsheet formats each column on its own.
class NumberStyle {
 public:
  void learn(size_t column, std::string_view cell);

  // The cell with a decimal point and no grouping, spaces or text marks. The view lasts until the next call.
  std::string_view plain(size_t column, std::string_view cell);

 private:
  // Each is 0 until a number shows it.
  struct Marks {
    char grouping = 0;
    char decimal = 0;
  };

  char grouping_of(size_t column) const;

  std::vector<Marks> columns_;
  char any_grouping_ = 0;
  std::string scratch_;
};

}  // namespace opscope::csv
