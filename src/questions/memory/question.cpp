#include "questions/memory/question.hpp"

#include "analysis/pieces.hpp"
#include "questions/memory/memory_report.hpp"

namespace opscope {

MemoryQuestion::Facts MemoryQuestion::gather(const Trace& trace) {
  return {follow_memory(trace), extent_of(trace).start_ns};
}

MemoryQuestion::Facts MemoryQuestion::merge(std::vector<Facts> all) {
  Facts joined;
  for (Facts& facts : all) {
    joined.memory.merge(std::move(facts.memory));
    if (joined.start_ns == 0 || (facts.start_ns != 0 && facts.start_ns < joined.start_ns))
      joined.start_ns = facts.start_ns;
  }
  std::ranges::stable_sort(joined.memory.uses, {}, &MemoryUse::rank);
  return joined;
}

Answer MemoryQuestion::conclude(Facts facts, const Subject& subject) {
  return answer_of(std::move(facts), subject,
                   [](const Facts& all, const Quality& quality, const Output& output) {
                     return report_memory(all.memory.uses, all.start_ns, quality, output);
                   });
}

}  // namespace opscope
