#pragma once

#include <optional>
#include <string>

#include "model/tables.hpp"

namespace opscope {

// "prefill", "decode", "mixed" or "empty", if the name is that of a step of vLLM or SGLang.
std::optional<std::string_view> server_phase(std::string_view scope_name);

// The label of a step that was made from a scope of this name. Servers put a counter or the batch's size in
// the name, and steps that differ only in those are comparable.
std::string step_label(std::string_view scope_name);

// Such a step is as long as its prompts, so it is not slow for being longer than the others.
inline bool reads_prompts(std::string_view label) { return label == "prefill" || label == "mixed"; }

// Where a server marks its steps, makes those the trace's.
void take_steps_of_servers(Tables& tables);

}  // namespace opscope
