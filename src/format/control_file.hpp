#pragma once

#include <optional>
#include <string>
#include <vector>

// The file through which `opscope ctl` reaches a job: a line for each request, which every process obeys in
// order.
namespace opscope::format {

struct ControlRequest {
  std::string verb;  // "start", "stop" or "snapshot"
  std::string kinds,
      devices;        // as the options of those names. With neither, it means all that the job records.
  std::string ranks;  // such as "0,4-7"; empty means all

  // Throws Error, which names the field.
  void check() const;
  bool is_for(int32_t rank) const;
};

// Gives the file's size afterwards. Throws Error.
uint64_t append_request(const std::string& directory, const ControlRequest& request);

// 0 if there is none. A file that is neither the job's user's nor root's counts as none.
uint64_t control_file_bytes(const std::string& directory);
// The sound requests from `offset` on, which it moves past them. Anything else in the file is passed over.
std::vector<ControlRequest> read_requests(const std::string& directory, uint64_t& offset);

}  // namespace opscope::format
