#include "analysis/steps/usual_scopes.hpp"

#include <algorithm>

namespace opscope {

// Some room at the end of a list. Its state stays in registers, where a vector's does not.
class UsualScopes::Filling {
 public:
  Filling(const List& list, size_t room) : until_ns_(list.until_ns) {
    list.times.resize(list.times.size() + room);
    full_ = list.times.data() + list.times.size();
    next_ = full_ - room;
  }

  // False if there is no room for it.
  bool take(const int64_t& start_ns, int64_t end_ns) {
    if (end_ns <= until_ns_) return true;
    if (next_ == full_) return false;
    *next_++ = {start_ns, end_ns};
    until_ns_ = end_ns;
    return true;
  }

  void finish(List& list) const {
    list.times.resize(static_cast<size_t>(next_ - list.times.data()));
    list.until_ns = until_ns_;
  }

 private:
  int64_t until_ns_;
  Interval *next_ = nullptr, *full_ = nullptr;
};

UsualScopes::UsualScopes(const ScopeTable& scopes, const PartByKind& parts, TimesByPart& times)
    : scopes_(scopes),
      parts_(parts),
      operators_(parts[index_of(ScopeKind::op)], times),
      calls_(parts[index_of(ScopeKind::runtime)], times) {}

[[gnu::noinline]] size_t UsualScopes::add(size_t row, const size_t end) {
  const int64_t *const starts_ns = scopes_.start_ns.data(), *const ends_ns = scopes_.end_ns.data();
  const ScopeKind* const kinds = scopes_.kind.data();
  const PartByKind& parts = parts_;
  const Part of_operators = operators_.part, of_calls = calls_.part;
  const auto is_usual = [&](Part part) {
    return part == of_operators || part == of_calls || part == Part::other;
  };
  if (row == end || !is_usual(parts[index_of(kinds[row])])) return row;
  const size_t room = std::min<size_t>(end - row, 128);
  Filling operators(operators_, room), calls(calls_, room);
  for (; row < end; ++row) {
    const Part part = parts[index_of(kinds[row])];
    if (part == of_operators) [[likely]] {
      if (!operators.take(starts_ns[row], ends_ns[row])) break;
    } else if (part == of_calls ? !calls.take(starts_ns[row], ends_ns[row]) : part != Part::other) {
      break;
    }
  }
  operators.finish(operators_);
  calls.finish(calls_);
  return row;
}

}  // namespace opscope
