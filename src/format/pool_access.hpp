#pragma once

#include <optional>
#include <string>

#include "format/pool_file.hpp"

// Getting at a pool's file, on which a live recording holds a lease.
namespace opscope::format {

// The file whose lock shows that a pool is in use: the heartbeat, or an empty one beside a pool that lies
// apart.
std::string sign_of_life_of(const std::string& pool_path);
// Where a pool is while it moves. A kill may leave it.
std::string draft_of_pool(const std::string& path);
void remove_pool(const std::string& path);

// Whether the process of that pool lives. It never waits.
bool is_pool_in_use(const std::string& path);
// The same as the lock on its heartbeat shows it, which also holds where the pool has gone. False says
// nothing.
bool shows_life(const std::string& stem);

struct FoundPool {
  std::optional<PoolCopy> copy;
  bool is_in_use = false;
};
// A live pool is read from its process's memory, as opening its file would make it move. Where that is not
// allowed, there is no copy, and the trace's blocks have all but the last half second.
FoundPool find_pool(const std::string& path, int64_t pid);

// With its lock, for folding it in; closed if it is in use.
File seize_pool(const std::string& path);

}  // namespace opscope::format
