#include "import/dumps/record_forms.hpp"

#include <cstring>

namespace opscope::pickle {
namespace {

// Each record of a new form is compared with them all.
constexpr size_t kMostForms = 256, kMostFormBytes = 4096;

bool has_form(std::string_view rest, const RecordForms::Form& form) {
  const size_t words = form.pattern.size();
  if (rest.size() <= words * sizeof(uint64_t)) return false;
  uint64_t differences = 0;
  for (size_t at = 0; at < words; ++at) {
    uint64_t word = 0;
    std::memcpy(&word, rest.data() + at * sizeof word, sizeof word);
    differences |= (word ^ form.pattern[at]) & form.fixed[at];
  }
  // Another record follows it, or the end of a batch of them.
  return differences == 0 && (rest[form.bytes] == '}' || rest[form.bytes] == 'e');
}

}  // namespace

void RecordForms::learn(std::string_view record, const std::vector<Bytes>& numbers, const Puts& puts) {
  if (forms_.size() == kMostForms || record.size() > kMostFormBytes) return;
  const size_t words = (record.size() + sizeof(uint64_t) - 1) / sizeof(uint64_t);
  latest_ = forms_.size();
  Form& form = forms_.emplace_back(
      Form{record.size(), puts, std::vector<uint64_t>(words), std::vector<uint64_t>(words), latest_});
  std::memcpy(form.pattern.data(), record.data(), record.size());
  char* const fixed = reinterpret_cast<char*>(form.fixed.data());
  std::memset(fixed, 0xFF, record.size());
  for (const auto& [first, count] : numbers) std::memset(fixed + first, 0, count);
}

RecordForms::Form* RecordForms::match(std::string_view rest) {
  if (forms_.empty()) return nullptr;
  size_t& expected = forms_[latest_].next;
  if (!has_form(rest, forms_[expected])) {
    size_t at = forms_.size();
    while (at > 0 && !has_form(rest, forms_[at - 1])) --at;
    if (at == 0) return nullptr;
    expected = at - 1;
  }
  latest_ = expected;
  return &forms_[latest_];
}

}  // namespace opscope::pickle
