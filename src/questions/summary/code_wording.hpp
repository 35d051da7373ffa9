#pragma once

#include "questions/summary/finding_wording.hpp"

// The words of the findings that rest on stacks and usage. They leave the command to their caller.
namespace opscope {

struct CodeContext {
  const Finding& finding;
  std::string where;  // as " on rank 3", or empty
};

// "`compute_bleu` (train.py:41)"
std::string blame_text(const Blame& blame);

FindingText describe_code(const HostCode& code, const CodeContext& context);
FindingText describe_code(const HostWait& wait, const CodeContext& context);
FindingText describe_code(const StepDrift& drift, const CodeContext& context);
FindingText describe_code(const CpuStarved& starved, const CodeContext& context);
FindingText describe_code(const MemoryGrowth& growth, const CodeContext& context);

}  // namespace opscope
