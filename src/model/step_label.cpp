#include "model/step_label.hpp"

#include "model/device_gaps.hpp"
#include "model/outline.hpp"

namespace opscope {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Whether the number after `word` is above 0; nothing if there is no such number.
std::optional<bool> counts_any(std::string_view name, std::string_view word) {
  const size_t at = name.find(word);
  if (at == std::string_view::npos) return std::nullopt;
  name.remove_prefix(at + word.size());
  if (name.empty() || !is_digit(name.front())) return std::nullopt;
  return name.front() != '0';
}

}  // namespace

std::optional<std::string_view> server_phase(std::string_view scope_name) {
  // vLLM's "execute_context_2(512)_generation_0(0)" tells the phase by its numbers of requests alone.
  if (scope_name.starts_with("execute_")) {
    const std::optional<bool> prefills = counts_any(scope_name, "_context_");
    const std::optional<bool> decodes = counts_any(scope_name, "_generation_");
    if (prefills && decodes)
      return *prefills ? (*decodes ? "mixed" : "prefill") : (*decodes ? "decode" : "empty");
  }
  // SGLang's "step[DECODE bs=32]" has the name of its ForwardMode.
  constexpr std::pair<std::string_view, std::string_view> kModes[] = {
      {"step[DECODE", "decode"},         {"step[TARGET_VERIFY", "decode"}, {"step[EXTEND", "prefill"},
      {"step[SPLIT_PREFILL", "prefill"}, {"step[MIXED", "mixed"},          {"step[IDLE", "empty"}};
  for (const auto& [start, phase] : kModes) {
    if (scope_name.starts_with(start)) return phase;
  }
  return std::nullopt;
}

std::string step_label(std::string_view scope_name) {
  if (const auto phase = server_phase(scope_name)) return std::string(*phase);
  std::string label;
  for (const char c : scope_name) {
    if (!is_digit(c) || !label.ends_with('*')) label += is_digit(c) ? '*' : c;
  }
  return label;
}

void take_steps_of_servers(Tables& tables) {
  ScopeTable& scopes = tables.scopes;
  Column<StringId, uint8_t> is_phase;
  for (const StringId id : tables.strings.ids()) is_phase.add(server_phase(tables.strings[id]) ? 1 : 0);
  if (std::ranges::count(is_phase, 1) == 0) return;
  std::vector<StepRow> steps;
  Column<ScopeId, uint8_t> in_step(scopes.size());
  for (const ScopeId id : scopes.ids()) {
    in_step[id] = scopes.parent[id] != ScopeId::none ? in_step[scopes.parent[id]] : 0;
    if (is_phase[scopes.name[id]] == 0 || std::exchange(in_step[id], 1) != 0) continue;
    scopes.flags[id].is_step = true;
    steps.push_back(as_step(scopes, id));
    steps.back().label = tables.strings.intern(step_label(tables.strings[scopes.name[id]]));
  }
  if (steps.empty()) return;
  std::ranges::stable_sort(steps, {}, &StepRow::start_ns);
  for (size_t at = 0; at < steps.size(); ++at) steps[at].index = static_cast<int64_t>(at);
  tables.quality.events += steps.size() - tables.steps.size();
  tables.steps = std::move(steps);
  mark_steps_in_gaps(tables);
}

}  // namespace opscope
