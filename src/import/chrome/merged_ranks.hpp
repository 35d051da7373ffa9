#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// Tools that merge the traces of several ranks into one file put the rank into each process id.
namespace opscope::chrome {

// "TP01-DP00" of "[TP01-DP00] 4001", and "rank 3" of "rank 3: 4003". Empty if the id names no rank.
std::string_view rank_label_in(std::string_view pid);

struct NamedProcess {
  int64_t pid;
  std::string_view name;
};
using RankLabels = std::map<std::string, std::string, std::less<>>;  // by process id

// For ids that are plain numbers. The processes' names tell their ranks; or else each host process has one
// device, and both come in the order of their ids. Empty if neither holds. The lists are in the file's order.
RankLabels labels_of_processes(const std::vector<NamedProcess>& hosts,
                               const std::vector<NamedProcess>& devices);

// A rank for each label: its own number, if one of its numbers tells all apart, or else its place in order.
std::vector<int32_t> ranks_of_labels(const std::vector<std::string_view>& labels);

}  // namespace opscope::chrome
