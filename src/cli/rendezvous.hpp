#pragma once

#include <optional>
#include <string>
#include <vector>

namespace opscope {

// Where the nodes of one job meet, as the command that starts a node says it.
struct Rendezvous {
  std::string job_id;  // the same on each node, and in each later job that meets there
  std::optional<int32_t> node_rank;
  std::string nodes;  // as given, such as "2" or "1:4"
};

// Nothing unless the command runs torchrun, accelerate or deepspeed for several nodes.
std::optional<Rendezvous> rendezvous_of(const std::vector<std::string>& command);

}  // namespace opscope
