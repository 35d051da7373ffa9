#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "import/reader.hpp"

namespace opscope {

// A compressed file may expand this many times, plus the allowance. Real traces expand 5 to 50 times.
inline constexpr uint64_t kMaxExpansion = 500;
inline constexpr uint64_t kExpansionAllowanceBytes = uint64_t{128} << 20;

// The bytes of a regular file, with gzip or zstd undone. The first bytes tell which it is.
class InputStream {
 public:
  // Adds the stored bytes that it reads to `progress`, if given. Throws Error if the file cannot be opened.
  explicit InputStream(const std::filesystem::path& path, Progress* progress = nullptr);
  ~InputStream();

  // Fills `into` and gives the count, which is short only at the end or at damage. Throws Error past the
  // expansion limit.
  size_t read(std::span<char> into);

  // What is left, or the first `limit_bytes` of it.
  std::string read_rest(size_t limit_bytes = SIZE_MAX);

  // A line for Quality::mark_incomplete once a read has met a cut or damaged stream; else empty.
  const std::string& damage() const { return damage_; }

  class Decoder;

 private:
  size_t read_stored(std::span<char> into, bool advance);

  std::string path_;
  Progress* progress_;
  struct Stored;
  std::unique_ptr<Stored> stored_;
  std::unique_ptr<Decoder> decoder_;  // none for a plain file
  uint64_t given_bytes_ = 0;
  bool ended_ = false;
  std::string damage_;
};

}  // namespace opscope
