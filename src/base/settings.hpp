#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace opscope {

// How to record. Code, variables and `run`'s flags all set it through set().
struct Settings {
  std::string output;
  std::string job_id;
  std::string pool_dir;
  uint64_t kinds = ~uint64_t{0};  // a bit for each ScopeKind
  uint64_t pool_bytes = 16 << 20;
  bool waits_when_full = false;
  bool may_use_counter = true;

  static std::span<const std::string_view> keys();
  // "pool_size" gives "OPSCOPE_POOL_SIZE".
  static std::string variable(std::string_view key);

  // Throws Error, with a message that says what the key takes.
  void set(std::string_view key, std::string_view value);
};

}  // namespace opscope
