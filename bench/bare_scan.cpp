// The baselines of bench/vendor_files.py.
//
//   bare_scan tables FILE TABLE...   fetches every value of every row through SQLite
//   bare_scan bytes DIRECTORY        reads every byte of every file
#include <sqlite3.h>

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <vector>

namespace {

int scan_tables(const char* path, std::span<char*> tables) {
  sqlite3* connection = nullptr;
  if (sqlite3_open_v2(path, &connection, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, nullptr) != SQLITE_OK)
    return 1;
  uint64_t sum = 0;
  for (const char* table : tables) {
    sqlite3_stmt* rows = nullptr;
    const std::string query = std::string("SELECT * FROM ") + table;
    if (sqlite3_prepare_v2(connection, query.c_str(), -1, &rows, nullptr) != SQLITE_OK) return 1;
    const int columns = sqlite3_column_count(rows);
    while (sqlite3_step(rows) == SQLITE_ROW) {
      for (int column = 0; column < columns; ++column)
        sum += static_cast<uint64_t>(sqlite3_column_int64(rows, column));
    }
    sqlite3_finalize(rows);
  }
  sqlite3_close(connection);
  std::puts(std::to_string(sum).c_str());
  return 0;
}

int read_bytes(const char* directory) {
  std::vector<char> buffer(1 << 20);
  int64_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    std::ifstream file(entry.path(), std::ios::binary);
    while (file.read(buffer.data(), std::ssize(buffer)).gcount() > 0) count += file.gcount();
  }
  std::puts(std::to_string(count).c_str());
  return 0;
}

}  // namespace

int main(int count, char** words) {
  if (count < 3) return 2;
  return std::string(words[1]) == "bytes" ? read_bytes(words[2])
                                          : scan_tables(words[2], {words + 3, words + count});
}
