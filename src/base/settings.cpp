#include "base/settings.hpp"

#include <filesystem>

#include "base/error.hpp"
#include "base/kind.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

[[noreturn]] void refuse(std::string_view value, std::string_view wanted) {
  throw Error(std::string("'").append(value).append("' is not ").append(wanted));
}

uint64_t parse_kinds(std::string_view list) {
  uint64_t kinds = trim(list).starts_with('-') ? ~uint64_t{0} : 0;
  for (std::string_view word : split(list, ',')) {
    word = trim(word);
    const bool off = word.starts_with('-');
    const std::optional<ScopeKind> kind = parse_kind(word.substr(off ? 1 : 0));
    if (!kind && word != "all") {
      std::string wanted = "a kind; give all, or some of";
      for (const std::string_view name : kKindNames) wanted.append(" ").append(name);
      refuse(word, wanted);
    }
    const uint64_t bits = kind ? uint64_t{1} << static_cast<unsigned>(*kind) : ~uint64_t{0};
    kinds = off ? kinds & ~bits : kinds | bits;
  }
  return kinds;
}

bool is_second_of(std::string_view value, std::string_view first, std::string_view second) {
  if (value != first && value != second) refuse(value, std::string(first).append(" or ").append(second));
  return value == second;
}

// The program may change its working directory afterwards.
std::string absolute(std::string_view path) {
  std::error_code error;
  const std::filesystem::path whole = std::filesystem::absolute(path, error);
  if (error) refuse(path, "a path that can be reached from the working directory");
  return whole;
}

}  // namespace

std::span<const std::string_view> Settings::keys() {
  static constexpr std::string_view kKeys[] = {"output",    "job_id",   "kinds", "on_full",
                                               "pool_size", "pool_dir", "clock"};
  return kKeys;
}

std::string Settings::variable(std::string_view key) {
  std::string name = "OPSCOPE_";
  for (const char c : key) name += c == '_' ? c : static_cast<char>(c - 'a' + 'A');
  return name;
}

void Settings::set(std::string_view key, std::string_view value) {
  if (key == "output") {
    output = absolute(value);
  } else if (key == "pool_dir") {
    pool_dir = absolute(value);
  } else if (key == "job_id") {
    if (value.size() > 255) refuse(value, "a job id of at most 255 bytes");
    job_id = value;
  } else if (key == "kinds") {
    kinds = parse_kinds(value);
  } else if (key == "on_full") {
    waits_when_full = is_second_of(value, "drop", "wait");
  } else if (key == "clock") {
    may_use_counter = !is_second_of(value, "auto", "monotonic");
  } else if (key == "pool_size") {
    const uint64_t bytes = parse_bytes(value).value_or(0);
    if (bytes < (32 << 10) || bytes > (1 << 30)) refuse(value, "a size from 32KB to 1GB");
    pool_bytes = bytes;
  } else {
    refuse(key, "a setting");
  }
}

}  // namespace opscope
