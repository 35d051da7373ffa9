#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <string_view>

#include "format/records.hpp"

namespace opscope::recorder {

// One thread's recent names that have no arguments. It finds a site from the caller's own bytes, which is
// several times cheaper than spelling out its definition and looking that up.
class NameCache {
 public:
  // 0 if it is not here.
  format::SiteId find(uint32_t kind, std::string_view name) const {
    const Entry& entry = entries_[place(name)];
    return entry.kind == kind && entry.length == name.size() && has_bytes(name, entry.name) ? entry.site : 0;
  }

  // `name` must last as long as the process.
  void keep(uint32_t kind, std::string_view name, format::SiteId site) {
    entries_[place(name)] = {name.data(), site, static_cast<uint16_t>(name.size()),
                             static_cast<uint16_t>(kind)};
  }

 private:
  struct Entry {
    const char* name = "";
    format::SiteId site = 0;
    uint16_t length = 0;
    uint16_t kind = 0;
  };

  static uint64_t word_at(const char* bytes) {
    uint64_t word = 0;
    std::memcpy(&word, bytes, sizeof word);
    return word;
  }

  // A call of memcmp would cost as much as all else here.
  static bool has_bytes(std::string_view name, const char* bytes) {
    uint64_t differences = 0;
    if (name.size() < 8) {
      for (const char c : name) differences |= static_cast<unsigned char>(c ^ *bytes++);
      return differences == 0;
    }
    const size_t last = name.size() - 8;
    differences = word_at(name.data() + last) ^ word_at(bytes + last);
    for (size_t at = 0; at < last && differences == 0; at += 8)
      differences = word_at(name.data() + at) ^ word_at(bytes + at);
    return differences == 0;
  }

  static size_t place(std::string_view name) {
    uint64_t key = 0;
    if (name.size() < 8) {
      for (const char c : name) key = key << 8 | static_cast<unsigned char>(c);
    } else {
      const size_t last = name.size() - 8;
      key = word_at(name.data()) ^ std::rotl(word_at(name.data() + last / 2), 21) ^
            std::rotl(word_at(name.data() + last), 42);
    }
    return (key + name.size()) * 0x9E3779B97F4A7C15 >> 56;
  }

  std::array<Entry, 256> entries_;
};

}  // namespace opscope::recorder
