#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct csv_parser;

namespace opscope::csv {

inline constexpr size_t kMaxColumns = 1024;

// Cuts a row into its cells, with libcsv.
class Splitter {
 public:
  enum class Quotes : uint8_t { closed, open, misplaced };

  Splitter();
  ~Splitter();

  // Whatever it says of the quotes, there are cells: an open quote ends with the text, and a misplaced one is
  // kept.
  Quotes split(std::string_view row, char separator);
  // Trimmed, and at most one more than kMaxColumns. They last until the next split().
  const std::vector<std::string_view>& cells() const { return cells_; }

 private:
  bool parse(std::string_view text, unsigned char options);

  std::unique_ptr<csv_parser> parser_;
  std::string unquoted_;
  std::vector<std::string_view> cells_;
};

}  // namespace opscope::csv
