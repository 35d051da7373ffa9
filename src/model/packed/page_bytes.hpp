#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/file.hpp"

namespace opscope {

// Bytes that are put aside. Up to some tens of megabytes in a process stay in memory. The rest go to files
// under $TMPDIR that have no name, and so end with the process. Any thread may use them.
class PageBytes {
 public:
  // Throws Error if the disk has no room.
  explicit PageBytes(const std::string& bytes);
  PageBytes(const PageBytes&) = delete;
  PageBytes& operator=(const PageBytes&) = delete;
  ~PageBytes();

  std::string read() const;

 private:
  std::string held_;
  std::shared_ptr<const File> file_;
  uint64_t offset_ = 0, size_ = 0;
};

}  // namespace opscope
