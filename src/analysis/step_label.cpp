#include "analysis/step_label.hpp"

#include <optional>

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

std::string step_label(std::string_view scope_name) {
  // vLLM's "execute_context_2(512)_generation_0(0)" tells the phase by its numbers of requests alone.
  if (scope_name.starts_with("execute_")) {
    const std::optional<bool> prefills = counts_any(scope_name, "_context_");
    const std::optional<bool> decodes = counts_any(scope_name, "_generation_");
    if (prefills && decodes)
      return *prefills ? (*decodes ? "mixed" : "prefill") : (*decodes ? "decode" : "empty");
  }
  std::string label;
  for (const char c : scope_name) {
    if (!is_digit(c) || !label.ends_with('*')) label += is_digit(c) ? '*' : c;
  }
  return label;
}

}  // namespace opscope
