#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/settings.hpp"
#include "cli/verb.hpp"

// What `run` records and where, and how it tells the command's processes.
namespace opscope {

struct RunOptions {
  std::string json;
  std::map<std::string, std::string, std::less<>> by_key;  // empty where the flag was not given
};

// "pool_size" gives "--pool-size".
void declare_options(Flags& flags, RunOptions& options);

enum class JobIdSource : uint8_t { made_up, given, launcher, rendezvous };

struct RunPlan {
  Settings settings;  // with an output and a job id
  std::string name;   // of the trace's directory, as short as the user gave it
  bool existed = false;
  JobIdSource id_source = JobIdSource::made_up;
  std::string member;    // its part in the job, such as "rank 3" or "node 1"; empty where nothing says
  std::string job_size;  // how many such parts there are
  bool is_node = false;  // its command is a launcher that meets those of other nodes

  // Other runs may have the same job id.
  bool is_shared() const { return id_source != JobIdSource::made_up; }
};

// Whether the directory holds a job that had ended before this one's torchrun began. It may have the same id.
bool holds_job_before_torchrun(const std::string& directory);

// Throws Error. It makes the directory if it chose the name.
RunPlan plan_run(const RunOptions& options, const std::vector<std::string>& command);

void export_environment(const Settings& settings);

}  // namespace opscope
