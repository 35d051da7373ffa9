#pragma once

#include <string>
#include <string_view>

#include "base/whole_file.hpp"

namespace opscope {

// Where an export goes. A name that ends in .gz is compressed.
class ExportFile {
 public:
  explicit ExportFile(const std::string& path) : file_(path), is_gzip_(path.ends_with(".gz")) {}

  void write(std::string_view bytes) { file_.write(is_gzip_ ? compressed(bytes) : bytes); }
  // The two halves of write(). Any thread may call the first.
  std::string encode(std::string_view bytes) const {
    return is_gzip_ ? compressed(bytes) : std::string(bytes);
  }
  void write_encoded(std::string_view bytes) { file_.write(bytes); }
  // Gives the size.
  uint64_t commit();

 private:
  static std::string compressed(std::string_view bytes);

  WholeFile file_;
  bool is_gzip_;
};

}  // namespace opscope
