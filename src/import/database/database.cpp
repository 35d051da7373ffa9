#include "import/database/database.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sqlite3.h>

#include <cctype>

#include "base/error.hpp"
#include "base/text.hpp"
#include "import/input.hpp"

namespace opscope::database {
namespace {

constexpr std::string_view kMagic{"SQLite format 3\0", 16};
constexpr size_t kHeaderBytes = 100;
constexpr int kLockWaitMs = 1000;

std::string uri_of(const std::filesystem::path& path, std::string_view options) {
  std::string uri = "file://";
  for (const char c : absolute(path).string()) {
    const auto byte = static_cast<uint8_t>(c);
    uri += c == '/' || std::isalnum(byte) != 0 ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return concat(uri, "?", options);
}

uint64_t big_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (const char c : bytes) value = value << 8 | static_cast<uint8_t>(c);
  return value;
}

// By the header, which is current if its two counts of changes agree.
uint64_t stated_bytes(std::string_view head) {
  if (head.size() < kHeaderBytes) return kHeaderBytes;
  if (head.substr(24, 4) != head.substr(92, 4)) return 0;
  const uint64_t page_bytes = big_endian(head.substr(16, 2));
  return (page_bytes == 1 ? 1 << 16 : page_bytes) * big_endian(head.substr(28, 4));
}

void copy_inflated(const std::filesystem::path& from, const std::filesystem::path& to) {
  InputStream input(from);
  const File output = File::open(to, O_WRONLY | O_CREAT | O_EXCL);
  std::string buffer(1 << 20, 0);
  for (uint64_t offset = 0; const size_t count = input.read(buffer); offset += count) {
    if (const int error = output.write_at(offset, {buffer.data(), count})) {
      throw Error(fmt::format("{}: cannot copy it to {}: {}; set TMPDIR to a place with room", from.string(),
                              to.string(), describe_errno(error)));
    }
  }
}

uint64_t bytes_in_file(const std::filesystem::path& path) {
  std::error_code error;
  const uint64_t bytes = std::filesystem::file_size(path, error);
  return error ? 0 : bytes;
}

}  // namespace

std::string quoted_name(std::string_view name) {
  std::string text = "\"";
  for (const char c : name) text.append(c == '"' ? 2 : 1, c);
  return text + '"';
}

DatabaseFile::DatabaseFile(const InputFile& file) : path_(file.path) {
  // A reader of a write-ahead log writes an index beside it.
  const bool uses_log = file.head.size() > 18 && file.head[18] == 2;
  const bool has_log = uses_log && bytes_in_file(path_ + "-wal") > 0;
  std::filesystem::path stored = file.path;
  if (has_log || read_small_file(path_, kMagic.size()) != kMagic) {
    copy_ = std::make_unique<Scratch>();
    stored = copy_->path() / "copy";
    copy_inflated(file.path, stored);
    if (has_log) copy_inflated(path_ + "-wal", stored.string() + "-wal");
  }
  if (!has_log && bytes_in_file(stored) < stated_bytes(file.head)) {
    throw Error(fmt::format("{}: the database is cut short, at {} of {} bytes; copy or export it again",
                            path_, bytes_in_file(stored), stated_bytes(file.head)));
  }
  uri_ = uri_of(stored, uses_log && !has_log ? "immutable=1" : "mode=ro");
  Connection connection(*this);
  connection.query("SELECT visit(name) FROM sqlite_master WHERE type = 'table' AND rootpage > 0",
                   [&](const Row& row) { tables_[std::string(row.text(0))]; });
  for (auto& entry : tables_) {
    std::string literal;
    for (const char c : entry.first) literal.append(c == '\'' ? 2 : 1, c);
    connection.query(fmt::format("SELECT visit(name) FROM pragma_table_info('{}')", literal),
                     [&](const Row& row) { entry.second.insert(to_lower(row.text(0))); });
  }
}

bool DatabaseFile::has(std::string_view table, std::string_view column) const {
  const auto found = tables_.find(table);
  return found != tables_.end() && (column == "rowid" || found->second.contains(to_lower(column)));
}

std::vector<std::string> DatabaseFile::tables_starting_with(std::string_view prefix) const {
  std::vector<std::string> names;
  for (const auto& entry : tables_) {
    if (entry.first.starts_with(prefix)) names.push_back(entry.first);
  }
  return names;
}

void open_databases(std::vector<InputFile>& files, std::vector<std::string>& problems) {
  std::vector<InputFile> kept;
  for (InputFile& file : files) {
    try {
      if (file.head.starts_with(kMagic)) file.database = std::make_shared<DatabaseFile>(file);
      kept.push_back(std::move(file));
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
  }
  files = std::move(kept);
}

bool Row::is_null(size_t column) const { return sqlite3_value_type(values_[column]) == SQLITE_NULL; }

bool Row::is_text(size_t column) const { return sqlite3_value_type(values_[column]) == SQLITE_TEXT; }

int64_t Row::integer(size_t column) const { return sqlite3_value_int64(values_[column]); }

int64_t Row::integer_or(size_t column, int64_t otherwise) const {
  const int64_t value = integer(column);
  return value == 0 && is_null(column) ? otherwise : value;
}

double Row::real(size_t column) const { return sqlite3_value_double(values_[column]); }

std::string_view Row::text(size_t column) const {
  const auto* const bytes = reinterpret_cast<const char*>(sqlite3_value_text(values_[column]));
  if (bytes == nullptr) return {};
  return {bytes, static_cast<size_t>(sqlite3_value_bytes(values_[column]))};
}

void Connection::Close::operator()(sqlite3* connection) const { sqlite3_close(connection); }

Connection::Connection(const DatabaseFile& file) : file_(file) {
  sqlite3* opened = nullptr;
  const int status = sqlite3_open_v2(file.uri().c_str(), &opened,
                                     SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(opened);
  if (status != SQLITE_OK) fail();
  sqlite3_busy_timeout(opened, kLockWaitMs);
  sqlite3_db_config(opened, SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
  sqlite3_db_config(opened, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  sqlite3_db_config(opened, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
  // Rows come as the arguments of an aggregate, which spares a return from SQLite's machine for each.
  const auto take_row = [](sqlite3_context* context, int count, sqlite3_value** values) {
    auto& self = *static_cast<Connection*>(sqlite3_user_data(context));
    try {
      (*self.visit_)(Row({values, static_cast<size_t>(count)}));
    } catch (...) {
      self.thrown_ = std::current_exception();
      sqlite3_result_error(context, "stopped", -1);
    }
  };
  if (sqlite3_create_function(opened, "visit", -1, SQLITE_UTF8 | SQLITE_DIRECTONLY, this, nullptr, take_row,
                              [](sqlite3_context* /*context*/) {}) != SQLITE_OK)
    fail();
}

void Connection::fail() const {
  const int code = sqlite3_extended_errcode(connection_.get());
  if ((code & 0xFF) == SQLITE_BUSY || (code & 0xFF) == SQLITE_LOCKED)
    throw Error(file_.path() + ": the database is locked by a program that writes it; wait until that ends");
  if (code == SQLITE_READONLY_ROLLBACK)
    throw Error(file_.path() + ": the database was left in the middle of a write; export it again");
  throw Error(fmt::format("{}: the database is damaged ({}); copy or export it again", file_.path(),
                          sqlite3_errmsg(connection_.get())));
}

void Connection::query(const std::string& sql, const VisitRow& visit) {
  visit_ = &visit;
  const int status = sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr);
  visit_ = nullptr;
  if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
  if (status != SQLITE_OK) fail();
}

void Connection::scan(std::string_view table, const Columns& columns, const VisitRow& visit,
                      std::string_view condition) {
  if (!file_.has(table)) return;
  std::vector<std::string> values;
  for (const std::string_view column : columns)
    values.push_back(column.starts_with('=')    ? std::string(column.substr(1))
                     : file_.has(table, column) ? quoted_name(column)
                                                : "NULL");
  query(fmt::format("SELECT visit({}) FROM {} NOT INDEXED WHERE {}", fmt::join(values, ","),
                    quoted_name(table), condition),
        visit);
}

std::optional<std::pair<int64_t, int64_t>> Connection::row_ids(std::string_view table) {
  std::optional<std::pair<int64_t, int64_t>> ids;
  query(fmt::format("SELECT visit((SELECT min(rowid) FROM {0}), (SELECT max(rowid) FROM {0}))",
                    quoted_name(table)),
        [&](const Row& row) {
          if (!row.is_null(0)) ids = {row.integer(0), row.integer(1)};
        });
  return ids;
}

}  // namespace opscope::database
