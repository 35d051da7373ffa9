#pragma once

#include <filesystem>

#include "base/file.hpp"

namespace opscope {

// A private directory under $TMPDIR, which goes with this object. One that a killed process left behind is
// removed when the next is made.
class Scratch {
 public:
  // Throws Error.
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  File lock_;
  int owner_pid_;
};

}  // namespace opscope
