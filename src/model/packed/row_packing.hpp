#pragma once

#include "model/packed/packed_rows.hpp"
#include "model/packed/walk_fields.hpp"

// How a page holds its rows. A row is a list of numbers and texts, of which only those are written that
// differ from the row before.
namespace opscope {

class PageWriter {
 public:
  void number(int64_t given) { numbers_.push_back(given); }
  void text(const std::string& given);
  size_t length(size_t given) {
    number(static_cast<int64_t>(given));
    return given;
  }
  void end_row();

  const std::string& bytes() const { return bytes_; }

 private:
  std::vector<int64_t> numbers_, before_;
  std::vector<std::string> texts_;
  size_t next_text_ = 0;
  std::string new_texts_, bytes_;
};

class PageReader {
 public:
  explicit PageReader(std::string bytes) : bytes_(std::move(bytes)) {}

  // False after the last.
  bool begin_row();
  void number(int64_t& into) { into = numbers_[next_++]; }
  void text(std::string& into);
  size_t length(size_t /*known*/) { return static_cast<size_t>(numbers_[next_++]); }

 private:
  std::string bytes_;
  size_t offset_ = 0;
  std::vector<int64_t> numbers_;
  std::vector<std::string> texts_;
  size_t next_ = 0, next_text_ = 0;
};

template <typename Row>
[[gnu::flatten]] RowPage<Row> RowPage<Row>::pack(std::span<Row> rows, size_t rows_before) {
  PageWriter writer;
  for (Row& row : rows) {
    walk_fields(writer, row);
    writer.end_row();
  }
  return {std::make_shared<const PageBytes>(writer.bytes()), rows_before + rows.size(), rows.front()};
}

template <typename Row>
[[gnu::flatten]] std::vector<Row> RowPage<Row>::unpack() const {
  std::vector<Row> rows;
  rows.reserve(rows_a_page());
  for (PageReader reader(bytes->read()); reader.begin_row();) walk_fields(reader, rows.emplace_back());
  return rows;
}

}  // namespace opscope
