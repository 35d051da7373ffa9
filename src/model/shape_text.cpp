#include "model/shape_text.hpp"

#include <charconv>

namespace opscope {

void ShapeText::separate() {
  if (needs_comma_) text_ += ", ";
  needs_comma_ = true;
}

void ShapeText::tensor(std::string_view element_type, std::span<const int64_t> dimensions) {
  separate();
  text_ += element_type;
  text_ += '[';
  for (const int64_t& size : dimensions) {
    if (&size != dimensions.data()) text_ += ',';
    char digits[24];
    text_.append(digits, std::to_chars(digits, digits + sizeof digits, size).ptr);
  }
  text_ += ']';
}

void ShapeText::begin_list() {
  separate();
  text_ += '(';
  needs_comma_ = false;
}

void ShapeText::end_list(uint64_t left_out) {
  if (left_out > 0) {
    separate();
    text_.append("+").append(std::to_string(left_out)).append(" more");
  }
  text_ += ')';
  needs_comma_ = true;
}

}  // namespace opscope
