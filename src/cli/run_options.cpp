// The flags of `run` that are options of the recording.

#include "base/options.hpp"
#include "cli/run_plan.hpp"

namespace opscope {
void declare_options(Flags& flags, RunOptions& options) {
  for (const Option& option : all_options()) {
    if (option.help.empty()) continue;
    flags.text((option.name == "output" ? "-o," : "") + flag_named(option.name),
               std::string(option.type.placeholder), options.by_key[std::string(option.name)],
               std::string(option.help));
  }
  flags.text("--options", "JSON|FILE", options.json, "Any options, as a JSON object; flags win over it");
}

}  // namespace opscope
