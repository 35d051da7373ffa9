#include "analysis/stacks/blame.hpp"

#include <algorithm>

namespace opscope {
namespace {

// A function is blamed in place of its caller from this share of the caller's time.
constexpr double kNearlyAll = 0.7;

// Sums of differences may go either way, and must not overflow whatever a file says.
void add_signed(int64_t& sum_ns, int64_t time_ns) {
  sum_ns = std::clamp(sum_ns + std::clamp(time_ns, -kTimeLimitNs / 2, kTimeLimitNs / 2), -kTimeLimitNs,
                      kTimeLimitNs);
}

}  // namespace

bool UsualCode::has(const StackTree& tree, const Source& source) const {
  return std::ranges::any_of(functions, [&](uint32_t function) {
    const Source& own = tree.places[function].source;
    return own.function == source.function && own.file == source.file;
  });
}

Blamer::Blamer(const StackTree& tree) : tree_(tree), traits_(tree.nodes.size()) {
  std::vector<bool> has_autograd(tree.nodes.size());
  for (uint32_t node = 1; node < tree.nodes.size(); ++node) {
    const uint32_t caller = tree.nodes[node].caller;
    const auto& [source, owner, function] = tree.place_of(node);
    const std::string_view path = short_path(source.file);
    const bool is_pytorch = owner == CodeOwner::pytorch, is_python = owner == CodeOwner::python;
    StackTraits& traits = traits_[node] = traits_[caller];
    traits.in_loader = traits.in_loader || (is_pytorch && path.starts_with("torch/utils/data/"));
    has_autograd[node] = has_autograd[caller] || (is_pytorch && path.starts_with("torch/autograd/"));
    traits.in_optimizer = traits.in_optimizer || (is_pytorch && path.starts_with("torch/optim/"));
    traits.in_layer =
        traits.in_layer || (is_pytorch && source.function.find("call_impl") != std::string::npos);
    if (owner == CodeOwner::own) {
      traits = {.in_loader = traits.in_loader,
                .in_optimizer = traits.in_optimizer,
                .in_layer = traits.in_layer,
                .under_autograd = has_autograd[node],
                .is_forward = outer_function(source.function).ends_with("forward")};
      continue;
    }
    traits.in_backward =
        traits.in_backward ||
        (is_pytorch && (path == "torch/autograd/__init__.py" || path == "torch/autograd/graph.py"));
    if (owner == CodeOwner::package) traits.package = node;
    traits.in_library = traits.in_library || !is_pytorch;
    traits.in_saving =
        traits.in_saving || (!traits.in_model && begins_saving(source.file, source.function, owner));
    traits.in_model =
        traits.in_model || (!traits.in_saving && begins_model_work(source.file, source.function, owner));
    traits.in_library = traits.in_library || traits.in_saving;
    traits.in_subprocess = traits.in_subprocess || (is_python && path == "subprocess.py");
    traits.in_queue = traits.in_queue || (is_python && (path == "queue.py" || path.ends_with("/queues.py")));
    traits.in_threading = traits.in_threading ||
                          (is_python && (path == "threading.py" || path.starts_with("multiprocessing/")));
  }
}

std::vector<Blamer::Call> Blamer::calls_of(uint32_t node, const UsualCode& usual) const {
  const uint32_t own = tree_.nodes[node].own, package = traits_[node].package;
  if (package != 0 && own == 0) return {{tree_.place_of(package).function, package, 0}};
  if (package != 0 && usual.lines.contains(tree_.nodes[own].place))
    return {{tree_.place_of(package).function, own, package}};
  std::vector<Call> calls;
  for (uint32_t at = node, inner = 0; at != 0; inner = std::exchange(at, tree_.nodes[at].caller)) {
    const StackTree::Place& place = tree_.place_of(at);
    if (place.owner != CodeOwner::own) continue;
    if (!calls.empty()) {
      const Source& last = tree_.places[calls.back().function].source;
      // From 3.11, its name says which function it is written in.
      const bool is_its_own = last.function.starts_with('<')
                                  ? last.first_line >= place.source.first_line
                                  : last.function.starts_with(place.source.function + ".");
      if (is_inner_expression(last.function) && last.file == place.source.file && is_its_own) {
        calls.back() = {place.function, at, calls.back().inner};
        continue;
      }
    }
    calls.push_back({place.function, at, inner});
  }
  return calls;
}

UsualCode Blamer::usual_in(const NodeTimes& times, double least_share) const {
  UsualCode usual;
  std::map<uint32_t, int64_t> by_function;
  int64_t all_ns = 0;
  for (const auto& [node, time_ns] : times) {
    add_signed(all_ns, time_ns);
    if (traits_[node].in_model && traits_[node].package != 0)
      usual.lines.insert(tree_.nodes[tree_.nodes[node].own].place);
    std::set<uint32_t> functions;
    for (const Call& call : calls_of(node, {})) functions.insert(call.function);
    for (const uint32_t function : functions) add_signed(by_function[function], time_ns);
  }
  for (const auto& [function, time_ns] : by_function) {
    if (static_cast<double>(time_ns) >= least_share * static_cast<double>(all_ns))
      usual.functions.insert(function);
  }
  return usual;
}

std::pair<uint32_t, int64_t> Blamer::most_by_place(const std::map<uint32_t, int64_t>& times) const {
  std::pair<uint32_t, int64_t> most{0, 0};
  for (const auto& [place, time_ns] : times) {
    if (time_ns > most.second || (time_ns == most.second && most.first != 0 &&
                                  tree_.places[place].source < tree_.places[most.first].source))
      most = {place, time_ns};
  }
  return most;
}

Blame Blamer::describe(const std::vector<std::pair<uint32_t, Call>>& calls, const NodeTimes& times) const {
  Blame blame;
  std::map<uint32_t, int64_t> lines, callers, callees;
  int64_t model_ns = 0;
  for (const auto& [node, call] : calls) {
    const int64_t time_ns = times.at(node);
    blame.nodes.push_back(node);
    add_signed(blame.time_ns, time_ns);
    add_signed(model_ns, traits_[node].in_model ? time_ns : 0);
    add_signed(lines[tree_.nodes[call.node].place], time_ns);
    add_signed(callers[tree_.nodes[tree_.nodes[tree_.nodes[call.node].caller].own].place], time_ns);
    add_signed(callees[tree_.place_of(call.inner).function], time_ns);
  }
  blame.source = tree_.places[most_by_place(lines).first].source;
  if (const uint32_t place = most_by_place(callers).first) blame.caller = tree_.places[place].source;
  if (const auto [place, time_ns] = most_by_place(callees); place != 0 && time_ns > blame.time_ns / 2)
    blame.callee = tree_.places[place].source;
  blame.is_model_work = model_ns > blame.time_ns / 2;
  return blame;
}

std::optional<Blame> Blamer::blame(const NodeTimes& times, const UsualCode& usual) const {
  // Each stack, with the calls that may answer for it. It narrows to those inside the function that is
  // chosen.
  std::vector<std::pair<uint32_t, std::vector<Call>>> stacks;
  for (const auto& entry : times) {
    std::vector<Call> calls = calls_of(entry.first, usual);
    if (calls.empty()) continue;
    calls.erase(std::remove_if(calls.begin() + 1, calls.end(),
                               [&](const Call& call) { return usual.functions.contains(call.function); }),
                calls.end());
    stacks.emplace_back(entry.first, std::move(calls));
  }
  std::optional<Blame> found;
  for (int64_t least_ns = 1;;) {
    std::map<uint32_t, int64_t> by_function;
    for (const auto& [node, calls] : stacks) {
      std::set<uint32_t> functions;
      for (const Call& call : calls) functions.insert(call.function);
      for (const uint32_t function : functions) {
        if (!found || !usual.functions.contains(function)) add_signed(by_function[function], times.at(node));
      }
    }
    // The usual code has the same time as a function that only these stacks call it from, and that says more.
    for (auto& [function, time_ns] : by_function) {
      if (usual.functions.contains(function))
        time_ns = static_cast<int64_t>(kNearlyAll * static_cast<double>(time_ns));
    }
    const auto [function, time_ns] = most_by_place(by_function);
    if (time_ns < least_ns) return found;
    std::vector<std::pair<uint32_t, Call>> chosen;
    for (auto& [node, calls] : stacks) {
      const auto innermost = std::ranges::find(calls, function, &Call::function);
      if (innermost != calls.end()) chosen.emplace_back(node, *innermost);
      calls.erase(innermost != calls.end() ? innermost : calls.begin(), calls.end());
    }
    if (!found)
      least_ns = std::max<int64_t>(static_cast<int64_t>(kNearlyAll * static_cast<double>(time_ns)), 1);
    found = describe(chosen, times);
  }
}

}  // namespace opscope
