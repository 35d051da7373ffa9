#include "analysis/dumps/mismatch.hpp"

#include <algorithm>

namespace opscope {
namespace {

using Difference = Verdict::Difference;

// In a gather, a scatter or an all-to-all, ranks may give inputs of any size, or none.
bool needs_equal_inputs(std::string_view name) {
  for (const std::string_view word : {"all_reduce", "allreduce", "_base", "into_tensor", "scatter_tensor"}) {
    if (name.find(word) != std::string_view::npos)
      return name.find("sparse") == std::string_view::npos && !name.starts_with("alltoall");
  }
  return name == "broadcast" || name == "reduce";
}

struct Asked {
  const Tables* tables;
  const CollectiveCall* call;

  std::string_view name() const { return tables->strings[call->name]; }
  std::string_view type() const { return tables->strings[call->element_type]; }
};

Difference difference_of(const Asked& a, const Asked& b) {
  if (a.name() != b.name()) return Difference::operation;
  if (a.type() == b.type() && a.call->elements == b.call->elements) return Difference::none;
  if (!needs_equal_inputs(a.name())) {
    const bool has_types = !a.type().empty() && !b.type().empty();
    return has_types && a.type() != b.type() ? Difference::types : Difference::none;
  }
  return a.type() != b.type() ? Difference::types : Difference::sizes;
}

}  // namespace

void compare_calls(const DumpedGroup& group, Verdict& verdict) {
  std::vector<Asked> kinds;
  std::vector<Verdict::Variant> variants;
  for (const DumpedGroup::Member& member : group.members) {
    const Asked asked{member.tables, member.call(verdict.sequence)};
    if (asked.call == nullptr) continue;
    const auto same = std::ranges::find_if(
        kinds, [&](const Asked& kind) { return difference_of(kind, asked) == Difference::none; });
    const auto at = static_cast<size_t>(same - kinds.begin());
    if (at == kinds.size()) {
      kinds.push_back(asked);
      variants.push_back({std::string(asked.name()), std::string(asked.tables->strings[asked.call->inputs]),
                          stack_of(*asked.tables, asked.call->frame)});
      verdict.difference = std::max(verdict.difference, difference_of(kinds.front(), asked));
    }
    variants[at].ranks.push_back(member.rank);
  }
  if (variants.size() < 2) return;
  std::ranges::stable_sort(variants, std::greater(),
                           [](const Verdict::Variant& at) { return at.ranks.size(); });
  verdict.name = variants.front().name;
  verdict.variants = std::move(variants);
}

std::optional<int64_t> first_mismatch(const DumpedGroup& group, int64_t limit) {
  // Each is compared with the first that has the number. A member's calls lie together in memory.
  std::map<int64_t, Asked> firsts;
  std::optional<int64_t> found;
  for (const DumpedGroup::Member& member : group.members) {
    auto first = firsts.begin();
    for (const CollectiveCall* call : member.calls) {
      if (call->sequence >= found.value_or(limit)) break;
      if (call->state == CollectiveCall::State::finished) continue;
      const Asked asked{member.tables, call};
      first = firsts.try_emplace(first, call->sequence, asked);
      if (difference_of(first->second, asked) != Difference::none) found = call->sequence;
      ++first;
    }
  }
  return found;
}

}  // namespace opscope
