#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "import/reader.hpp"
#include "import/scratch.hpp"

struct sqlite3;
struct sqlite3_value;

// SQLite files, read without any change to them or to their directory.
namespace opscope::database {

// What is known of a file without a connection to it. Any thread may use it.
class DatabaseFile {
 public:
  // Throws Error if it is cut, damaged or locked.
  explicit DatabaseFile(const InputFile& file);

  const std::string& path() const { return path_; }
  const std::string& uri() const { return uri_; }

  // Only stored tables count: a view may compute without end.
  bool has(std::string_view table) const { return tables_.contains(table); }
  bool has(std::string_view table, std::string_view column) const;
  std::vector<std::string> tables_starting_with(std::string_view prefix) const;

 private:
  std::string path_, uri_;
  std::unique_ptr<Scratch> copy_;  // of one that is compressed, or has a write-ahead log
  std::map<std::string, std::set<std::string, std::less<>>, std::less<>> tables_;
};

// Opens those of `files` that are databases. One that cannot be opened is removed, and adds a problem.
void open_databases(std::vector<InputFile>& files, std::vector<std::string>& problems);

// The values of one row, which last until the next. Text that is a number counts as that number.
class Row {
 public:
  explicit Row(std::span<sqlite3_value* const> values) : values_(values) {}

  bool is_null(size_t column) const;
  bool is_text(size_t column) const;
  int64_t integer(size_t column) const;  // 0 for NULL
  int64_t integer_or(size_t column, int64_t otherwise) const;
  double real(size_t column) const;
  std::string_view text(size_t column) const;

  Row from(size_t column) const { return Row(values_.subspan(column)); }

 private:
  std::span<sqlite3_value* const> values_;
};

// A name as SQL takes it.
std::string quoted_name(std::string_view name);

using Columns = std::vector<std::string_view>;
using VisitRow = std::function<void(const Row&)>;

// One thread's connection. Its functions throw Error.
class Connection {
 public:
  explicit Connection(const DatabaseFile& file);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  const DatabaseFile& file() const { return file_; }

  // An absent table has no rows, and an absent column is NULL. `condition` is SQL, and so is a column after
  // an =.
  void scan(std::string_view table, const Columns& columns, const VisitRow& visit,
            std::string_view condition = "1");
  // The first and the last, if it has rows.
  std::optional<std::pair<int64_t, int64_t>> row_ids(std::string_view table);
  void query(const std::string& sql, const VisitRow& visit);

 private:
  struct Close {
    void operator()(sqlite3* connection) const;
  };

  [[noreturn]] void fail() const;

  const DatabaseFile& file_;
  std::unique_ptr<sqlite3, Close> connection_;
  const VisitRow* visit_ = nullptr;
  std::exception_ptr thrown_;
};

}  // namespace opscope::database
