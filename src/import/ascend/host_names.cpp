#include "import/ascend/host_names.hpp"

#include "base/text.hpp"
#include "import/text_match.hpp"

namespace opscope::ascend {
namespace {

// torch_npu files operators and record_function's ranges, such as "Optimizer.step#SGD.step", under one
// category.
bool is_torch_operator(std::string_view name) {
  return contains(name, "::") || name.find_first_of(".#/ ") == std::string_view::npos;
}

}  // namespace

std::optional<HostMeaning> torch_meaning(std::string_view category, std::string_view name) {
  if (category == "python_function")
    return {{name.starts_with("nn.Module: ") ? ScopeKind::module : ScopeKind::python}};
  if (category == "GC") return {{ScopeKind::python}};
  if (category == "enqueue" || category == "dequeue") return {{ScopeKind::runtime}};
  if (category != "cpu_op") return std::nullopt;
  if (name.starts_with("enumerate(Data")) return {{ScopeKind::data}};
  if (name.starts_with("Hccl")) return {{ScopeKind::communication}};
  if (name.ends_with("(dynamo_timed)")) return {{ScopeKind::compile}};
  return {{is_torch_operator(name) ? ScopeKind::op : ScopeKind::user}};
}

// Its names are a stage, or "Module::Event::operator".
HostMeaning mindspore_meaning(std::string_view name) {
  if (contains(name, "StreamSync") || contains(name, "SyncStream")) return {ScopeKind::runtime, true};
  if (contains(name, "GetNext") || name.starts_with("Dataset::")) return {ScopeKind::data};
  if (contains(name, "Compile")) return {ScopeKind::compile};
  if (contains(name, "::KernelLaunch") || contains(name, "::RunOp") || contains(name, "Task::"))
    return {ScopeKind::op};
  return {};
}

HostMeaning cann_meaning(std::string_view name) {
  const std::string_view call = name.substr(name.find('@') + 1);
  // These copies and this run of a model return only when the device has done them.
  const bool blocks =
      is_one_of(call, {"aclrtMemcpy", "aclrtMemcpy2d", "aclrtMemset", "MemCopySync", "aclmdlExecute"});
  return {ScopeKind::runtime, blocks || contains(call, "Synchronize")};
}

std::optional<int64_t> step_index(std::string_view name) {
  constexpr std::string_view kMark = "ProfilerStep#";
  const size_t at = name.find(kMark);
  return at == std::string_view::npos ? std::nullopt : parse_integer(name.substr(at + kMark.size()));
}

}  // namespace opscope::ascend
