#pragma once

#include <map>
#include <unordered_map>

#include "import/chrome/json_value.hpp"
#include "import/dumps/pickle.hpp"
#include "model/builder.hpp"

namespace opscope::dumps {

// Makes frames of PyTorch's lists of {name, filename, line}, which begin with the innermost. Where a list has
// frames of Python, those of C++ are left out.
class StackRows {
 public:
  explicit StackRows(TablesBuilder& builder) : builder_(builder) {}

  FrameId add(pickle::Value frames);
  FrameId add(chrome::JsonValue frames);

 private:
  struct Line {
    StringId function, file;
    int32_t number;
    bool is_python;
  };

  template <typename Value>
  uint32_t line_of(Value frame);
  FrameId add_listed();

  TablesBuilder& builder_;
  std::vector<Line> lines_;
  std::map<std::tuple<StringId, StringId, int32_t>, uint32_t> line_numbers_;
  std::unordered_map<size_t, uint32_t> lines_by_identity_;
  std::unordered_map<uint64_t, FrameId> frames_;  // by caller and line
  std::vector<uint32_t> listed_, last_listed_;
  FrameId last_stack_ = FrameId::none;
  std::string scratch_;
};

}  // namespace opscope::dumps
