#pragma once

#include <array>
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
    return entry.kind == kind && std::string_view(entry.name, entry.length) == name ? entry.site : 0;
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

  static size_t place(std::string_view name) {
    uint64_t hash = name.size();
    const auto mix = [&](uint64_t word) { hash = (hash ^ word) * 0x9E3779B97F4A7C15; };
    if (name.size() < 8) {
      for (const char c : name) mix(static_cast<unsigned char>(c));
    } else {
      for (const size_t at : {size_t{0}, (name.size() - 8) / 2, name.size() - 8}) {
        uint64_t word = 0;
        std::memcpy(&word, name.data() + at, 8);
        mix(word);
        hash ^= hash >> 32;
      }
    }
    return hash >> 56;
  }

  std::array<Entry, 256> entries_;
};

}  // namespace opscope::recorder
