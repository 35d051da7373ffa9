#pragma once

#include <string>
#include <string_view>

#include "base/file.hpp"

namespace opscope {

inline bool is_standard_output(std::string_view path) { return path == "-" || path == "/dev/stdout"; }

// A file that appears whole or not at all. "-" is standard output; it, a pipe and a device are written as the
// bytes come. All throw Error.
class WholeFile {
 public:
  explicit WholeFile(const std::string& path);
  WholeFile(const WholeFile&) = delete;
  WholeFile& operator=(const WholeFile&) = delete;
  ~WholeFile();

  void write(std::string_view bytes);
  void commit();
  uint64_t size() const { return size_; }

 private:
  [[noreturn]] void fail(int code) const;

  std::string name_;
  std::string target_;   // empty for a stream
  std::string scratch_;  // empty while the file has no name
  File file_;
  uint64_t size_ = 0;
};

void write_whole_file(const std::string& path, std::string_view bytes);

}  // namespace opscope
