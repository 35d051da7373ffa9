#include "import/chrome/kineto_collectives.hpp"

#include <algorithm>
#include <unordered_map>

#include "import/text_match.hpp"
#include "model/element_type.hpp"

namespace opscope::chrome {
namespace {

// The three views of a collective lie next to each other, with at most a few frames between them.
constexpr int kMaxLevelsApart = 6;

void fill_in(Collective& row, const Collective& from) {
  if (row.name == StringId::empty) row.name = from.name;
  if (row.group == StringId::empty) row.group = from.group;
  if (row.sequence == kUnknown) row.sequence = from.sequence;
  if (row.bytes == kUnknown) row.bytes = from.bytes;
  if (row.group_size == 0) row.group_size = from.group_size;
  if (row.scope == ScopeId::none) row.scope = from.scope;
}

// Such as "3 [0, 1]". PyTorch lists the members only if they are evenly spaced, and shortens a long list.
std::string group_label(const Event& event) {
  const std::string name = event.arg("Process Group Name").text();
  const std::string members = event.arg("Process Group Ranks").text();
  const bool has_members = members.size() > 2 && members.starts_with('[') && members.ends_with(']');
  // The default group is never one of a split.
  return has_members && !name.empty() && name != "0" ? name + " " + members : name;
}

// Where the back end's kernels are in the trace, a range that has none only queued its collective: the kernel
// was launched from another thread, or at the end of a batch, or was captured, and has a row of its own.
void mark_queued(const Tables& tables, std::vector<Collective>& rows) {
  if (std::ranges::none_of(rows, [](const Collective& row) { return row.task != TaskId::none; })) return;
  for (Collective& row : rows) {
    if (row.task != TaskId::none) continue;
    const std::string_view name = tables.strings[tables.scopes.name[row.scope]];
    row.is_queued = name.substr(0, name.find(':')).ends_with("ccl");
  }
}

}  // namespace

Collective describe_collective(const Event& event, TablesBuilder& builder) {
  const std::string name = event.arg("Collective name").text();
  Collective row{.name = builder.intern(name), .group = builder.intern(group_label(event))};
  row.group_size =
      static_cast<int32_t>(std::clamp<int64_t>(event.arg("Group size").integer().value_or(0), 0, INT32_MAX));
  // Sends and receives are numbered apart from the group's collectives.
  if (!contains(name, "send") && !contains(name, "recv")) {
    row.sequence = std::max(event.arg("Seq").integer().value_or(kUnknown), kUnknown);
  }
  // ScalarType's names for the 8-bit integers are its own.
  const std::string_view type = event.arg("dtype").bare();
  const int64_t elements[] = {event.arg("In msg nelems").integer().value_or(-1)};
  row.bytes = tensor_bytes(type == "Byte" || type == "Char" ? "int8" : type, elements);
  return row;
}

void merge_collectives(Tables& tables) {
  const ScopeTable& scopes = tables.scopes;
  std::vector<Collective>& rows = tables.collectives;
  std::unordered_map<ScopeId, size_t> row_of;
  for (size_t at = 0; at < rows.size(); ++at) {
    if (rows[at].task == TaskId::none) row_of[rows[at].scope] = at;
  }

  std::vector<bool> absorbed(rows.size());
  std::vector<Collective> merged;
  for (const Collective& given : rows) {
    if (given.task == TaskId::none && scopes.kind[given.scope] != ScopeKind::communication) continue;
    Collective& row = merged.emplace_back(given);
    ScopeId above = row.task != TaskId::none ? tables.tasks.launch[row.task] : scopes.parent[row.scope];
    for (int level = 0; level < kMaxLevelsApart && above != ScopeId::none; ++level) {
      if (const auto found = row_of.find(above); found != row_of.end()) {
        fill_in(row, rows[found->second]);
        if (row.task != TaskId::none) absorbed[found->second] = true;
        if (scopes.kind[above] != ScopeKind::communication) break;
      }
      above = scopes.parent[above];
    }
    if (row.task == TaskId::none) continue;
    if (row.name == StringId::empty) row.name = tables.tasks.name[row.task];
    if (tables.tasks.bytes[row.task] == kUnknown) tables.tasks.bytes[row.task] = row.bytes;
  }
  std::erase_if(
      merged, [&](const Collective& row) { return row.task == TaskId::none && absorbed[row_of[row.scope]]; });
  mark_queued(tables, merged);
  // With no sequence numbers, ranks are matched by this order.
  std::ranges::stable_sort(merged, {}, [&](const Collective& row) {
    return row.task != TaskId::none ? tables.tasks.start_ns[row.task] : scopes.start_ns[row.scope];
  });
  rows = std::move(merged);
}

}  // namespace opscope::chrome
