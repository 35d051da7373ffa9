#pragma once

#include <map>
#include <string>

#include "base/settings.hpp"
#include "cli/verb.hpp"

// What `run` records and where, and how it tells the command's processes.
namespace opscope {

struct RunOptions {
  std::string json;
  std::map<std::string, std::string, std::less<>> by_key;  // empty where the flag was not given
};

// "pool_size" gives "--pool-size".
std::string flag_of_option(std::string_view key);
void declare_options(Flags& flags, RunOptions& options);

struct RunPlan {
  Settings settings;  // with an output and a job id
  std::string name;   // of the trace's directory, as short as the user gave it
  bool existed = false;
  bool shared = false;  // other runs may have the same job id
};

// Throws Error. It makes the directory if it chose the name.
RunPlan plan_run(const RunOptions& options);

void export_environment(const Settings& settings);

}  // namespace opscope
