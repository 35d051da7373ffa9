#pragma once

#include <optional>
#include <string>

#include "format/pool_file.hpp"

// Getting at a pool's file, on which a live recording holds a lease.
namespace opscope::format {

// A recording gives its lease up for so long, in which a reader that was turned away tries again.
constexpr int64_t kLeaseGapNs = 10'000'000;

// Whether the process of that pool lives. It never waits.
bool is_pool_in_use(const std::string& path);
// The same as the lock on its heartbeat shows it, which also holds where the pool has gone. False says
// nothing.
bool shows_life(const std::string& stem);

struct FoundPool {
  std::optional<PoolCopy> copy;
  bool is_in_use = false;
};
// A live pool is read from its process's memory where that is allowed. Its file is unguarded while a reader
// has it open, and a process that is stopped cannot answer for its lease.
FoundPool find_pool(const std::string& path, int64_t pid);

// With its lock, for folding it in; closed if it is in use.
File seize_pool(const std::string& path);

}  // namespace opscope::format
