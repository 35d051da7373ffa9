#pragma once

#include <atomic>
#include <mutex>
#include <string_view>

#include "format/pool_layout.hpp"

namespace opscope::recorder {

class Pool;

// Gives each distinct kind, name and shape a small number. It outlives recordings, so call sites can keep
// their numbers, and it has a fixed size: what does not fit is spelt out in each event instead.
class SiteTable {
 public:
  enum class Priority : uint8_t {
    name,
    shape
  };  // shapes, of which there may be no end, leave room for names

  SiteTable();

  // Takes no lock for a site that is known, or once the table is full. Gives 0 where there is no room.
  format::SiteId intern(std::string_view definition, Priority priority);

  // The site that a definition has already, or 0.
  format::SiteId known(std::string_view definition) const;

  // The table's own copy of a definition that has a site.
  std::string_view stored(std::string_view definition) const;

  // New sites go to this pool's ring too. Gives the position of the first of them.
  format::SitePosition attach(Pool* pool);
  format::SitePosition end() const { return end_; }
  // Definitions never change once they are there.
  std::string_view definitions(uint32_t from, uint32_t to) const { return {text_ + from, to - from}; }

  // Held across a fork.
  std::mutex& mutex() { return mutex_; }

 private:
  format::SiteId find(std::string_view definition, uint64_t hash, size_t& slot) const;
  format::SiteId add(std::string_view definition, uint64_t hash, Priority priority);

  // An entry is 20 bits of hash, 22 of site and 22 of offset; 0 is empty.
  std::atomic<uint64_t>* index_;
  char* text_;
  std::atomic<format::SitePosition> end_{{0, 1}};
  std::mutex mutex_;
  Pool* pool_ = nullptr;
};

}  // namespace opscope::recorder
