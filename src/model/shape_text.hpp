#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace opscope {

// Writes an operator's input tensors in the one form that all formats share:
//   float32[2,16,32], int64[], (float32[4], float32[8], +30 more)
// Inputs that are not tensors are left out. Element types have NumPy's names, or none if unknown.
class ShapeText {
 public:
  void clear() {
    text_.clear();
    needs_comma_ = false;
  }

  void tensor(std::string_view element_type, std::span<const int64_t> dimensions);
  void begin_list();
  void end_list(uint64_t left_out = 0);
  std::string_view text() const { return text_; }

 private:
  void separate();

  std::string text_;
  bool needs_comma_ = false;
};

}  // namespace opscope
