#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/quality.hpp"
#include "report/table.hpp"

namespace opscope {

// With its quotes.
std::string json_text(std::string_view text);

// Writes one answer: an object that begins with `schema` and `quality`. Inside an array, keys are left empty.
class JsonAnswer {
 public:
  enum class Layout : bool { indented, compact };

  explicit JsonAnswer(const Quality& quality, Layout layout = Layout::indented);

  void put(std::string_view key, const Cell& value);
  // An array with an object for each row.
  void put(std::string_view key, const Table& table);
  template <typename Values>
  void put_list(std::string_view key, const Values& values) {
    begin_array(key);
    for (const auto& value : values) put({}, value);
    end();
  }
  // One row's fields, into the object that is open.
  void put_fields(const Table& table, size_t row);

  void begin_object(std::string_view key = {}) { begin(key, '{', '}'); }
  void begin_array(std::string_view key) { begin(key, '[', ']'); }
  void end();

  // What is written so far. It may be taken away.
  std::string& text() { return text_; }
  std::string finish() &&;

 private:
  void begin(std::string_view key, char opener, char closer);
  void begin_member(std::string_view key);

  void break_line(size_t depth);

  Layout layout_;
  std::string text_;
  std::vector<char> closers_;
  bool empty_ = true;  // the innermost object or array has no member yet
};

}  // namespace opscope
