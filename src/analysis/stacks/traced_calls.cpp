#include "analysis/stacks/traced_calls.hpp"

#include "base/text.hpp"
#include "model/scans.hpp"

namespace opscope {
namespace {

// "file(line): function" is torch.profiler's form, and "file:line function" is XLA's.
std::optional<Source> parse_call(std::string_view name) {
  for (const auto& [opener, closer] : {std::pair<char, std::string_view>('(', "): "), {':', " "}}) {
    const size_t end = name.rfind(closer);
    const size_t start = end != std::string_view::npos ? name.rfind(opener, end) : end;
    if (start == std::string_view::npos || start == end) continue;
    if (const std::optional<int32_t> line = parse_integer<int32_t>(name.substr(start + 1, end - start - 1)))
      return Source{std::string(name.substr(end + closer.size())), std::string(name.substr(0, start)), *line,
                    *line};
  }
  return std::nullopt;
}

}  // namespace

TracedCalls::TracedCalls(const Tables& tables, StackTree& tree) {
  const ScopeTable& scopes = tables.scopes;
  if (!tables.samples.empty()) return;
  Column<StringId, std::optional<uint32_t>> places;
  bool has_calls = false;
  for (const ScopeId id : scopes_of_kind(scopes, ScopeKind::python)) {
    places.resize(tables.strings.size());
    std::optional<uint32_t>& place = places[scopes.name[id]];
    if (place) continue;
    const std::optional<Source> source = parse_call(tables.strings[scopes.name[id]]);
    place = source ? tree.add_place(*source) : 0;
    has_calls = has_calls || source;
  }
  if (!has_calls) return;
  call.resize(scopes.size(), ScopeId::none);
  node.resize(scopes.size(), 0);
  for (const ScopeId id : scopes.ids()) {
    if (const ScopeId parent = scopes.parent[id]; parent != ScopeId::none) {
      call[id] = call[parent];
      node[id] = node[parent];
    }
    const uint32_t place = scopes.kind[id] == ScopeKind::python ? places[scopes.name[id]].value_or(0) : 0;
    if (place == 0) continue;
    call[id] = id;
    node[id] = tree.add_node(node[id], place);
  }
}

}  // namespace opscope
