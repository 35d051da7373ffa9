#include "analysis/kernels/kernel_symptoms.hpp"

#include <cmath>

#include "analysis/durations.hpp"
#include "analysis/kernels/fusable.hpp"
#include "analysis/origins.hpp"
#include "analysis/predict/slice_stacks.hpp"
#include "analysis/steps/step_bounds.hpp"

namespace opscope {
namespace {

// What a well-shaped product reaches of a peak, and below what one is far from that.
constexpr double kUsualShare = 0.6, kLowShare = 0.25;
// A shorter product cannot fill a device.
constexpr double kLeastProductNs = 50'000;
constexpr size_t kMostSlowProducts = 16;

void add_fusable_runs(const Tables& tables, const Tables& rank, KernelSymptoms& symptoms) {
  const TaskTable& tasks = tables.tasks;
  const StepChoice choice = choose_steps(rank);
  const StepFinder finder(tables);
  const auto counts = [&](TaskId task) {
    const ScopeId launch = tasks.launch[task];
    if (!is_selected(tables, task) || !choice.has_steps) return is_selected(tables, task);
    const auto row = launch != ScopeId::none
                         ? finder.find(tables.scopes.thread[launch], tables.scopes.start_ns[launch])
                         : finder.find(ThreadId::none, tasks.start_ns[task]);
    return row && !tables.steps[*row].unfinished && choice.has_operators(tables.steps[*row]);
  };
  std::optional<TracedCalls> calls;
  std::map<StringId, int64_t> by_operator;
  for_each_fusable_run(tables, [&](const FusableRun& run) {
    if (!calls) calls.emplace(tables, symptoms.tree);
    symptoms.runs += counts(run.tasks.front()) ? 1 : 0;
    for (const TaskId task : run.tasks) {
      if (!counts(task)) continue;
      const int64_t saved_ns =
          std::llround(static_cast<double>(tasks.duration_ns(task)) * static_cast<double>(run.saved_ns) /
                       static_cast<double>(run.time_ns));
      ++symptoms.kernels;
      accumulate(symptoms.time_ns, tasks.duration_ns(task));
      accumulate(symptoms.saved_ns, saved_ns);
      const ScopeId launch = tasks.launch[task];
      if (launch == ScopeId::none) continue;
      accumulate(by_operator[tables.scopes.name[operator_around(tables, launch) != ScopeId::none
                                                    ? operator_around(tables, launch)
                                                    : launch]],
                 saved_ns);
      if (!calls->empty() && calls->node[launch] != 0)
        accumulate(symptoms.saved_by_call_ns[calls->node[launch]], saved_ns);
    }
  });
  for (const auto& [name, saved_ns] : by_operator)
    symptoms.saved_by_operator_ns[std::string(tables.strings[name])] = saved_ns;
  if (by_operator.empty() || tables.samples.empty()) return;
  for (const Sighting& seen : sightings_of(tables, rank, symptoms.tree)) {
    const ScopeId op = operator_around(tables, seen.scope);
    if (op == ScopeId::none || seen.node == 0 || seen.role == ThreadRole::helper ||
        seen.sample.duration_ns <= 0 || !by_operator.contains(tables.scopes.name[op]))
      continue;
    accumulate(symptoms.seen_by_operator_ns[std::string(tables.strings[tables.scopes.name[op]])][seen.node],
               seen.sample.duration_ns);
  }
}

std::optional<SlowProducts::Product> judge_product(RooflineFacts::Work work, const Peaks& peaks) {
  using Cause = SlowProducts::Cause;
  const std::optional<Roof> own = roof_of(work, peaks);
  const bool is_full_precision = work.element_type == "float32" && own && own->share_of_peak < 1;
  if (is_full_precision) work.element_type = peaks.of("tf32") ? "tf32" : "float16";
  const std::optional<Roof> roof = roof_of(work, peaks);
  if (!roof || !roof->is_compute_bound) return std::nullopt;
  const auto time_ns = static_cast<double>(work.time_ns);
  const Cause cause = is_full_precision    ? Cause::full_precision
                      : work.is_misaligned ? Cause::misaligned
                                           : Cause::unknown;
  const bool is_large =
      (cause == Cause::unknown ? roof->least_ns : time_ns) / static_cast<double>(work.count) >=
      kLeastProductNs;
  if (!is_large || roof->share_of_peak >= kLowShare) return std::nullopt;
  return SlowProducts::Product{.cause = cause,
                               .time_ns = work.time_ns,
                               .saved_ns = std::llround(time_ns - roof->least_ns / kUsualShare),
                               .flops_per_second = work.flops / time_ns * 1e9,
                               .peak = work.flops / roof->least_ns * 1e9};
}

}  // namespace

void KernelSymptoms::merge(KernelSymptoms later) {
  runs += later.runs;
  kernels += later.kernels;
  accumulate(time_ns, later.time_ns);
  accumulate(saved_ns, later.saved_ns);
  const std::vector<uint32_t> nodes = tree.absorb(later.tree);
  for (const auto& [name, more_ns] : later.saved_by_operator_ns)
    accumulate(saved_by_operator_ns[name], more_ns);
  for (const auto& [node, more_ns] : later.saved_by_call_ns)
    accumulate(saved_by_call_ns[nodes[node]], more_ns);
  for (const auto& [name, seen] : later.seen_by_operator_ns) {
    for (const auto& [node, more_ns] : seen) accumulate(seen_by_operator_ns[name][nodes[node]], more_ns);
  }
  products.merge(std::move(later.products));
}

Unfused KernelSymptoms::unfused() const {
  std::vector<std::pair<std::string, int64_t>> ranked(saved_by_operator_ns.begin(),
                                                      saved_by_operator_ns.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& entry) { return entry.second; });
  Unfused found{runs, kernels, time_ns};
  for (size_t at = 0; at < std::min<size_t>(ranked.size(), 3); ++at)
    found.operators.push_back(ranked[at].first);
  return found;
}

std::optional<Blame> KernelSymptoms::source_of_unfused() const {
  NodeTimes times = saved_by_call_ns;
  for (const auto& [name, seen] : seen_by_operator_ns)
    share_out(seen, saved_by_operator_ns.at(name),
              [&](uint32_t node, int64_t part_ns) { accumulate(times[node], part_ns); });
  // Each stack answers with its own source, and not with a loop that all of them are under.
  std::map<Source, std::pair<int64_t, std::map<Source, int64_t>>> by_function;
  std::map<Source, std::map<Source, int64_t>> callees;
  for (const auto& [node, part_ns] : times) {
    uint32_t in_package = node;
    while (in_package != 0 && tree.place_of(in_package).owner != CodeOwner::package &&
           in_package != tree.nodes[node].own)
      in_package = tree.nodes[in_package].caller;
    const uint32_t shown = tree.nodes[node].own != 0 ? tree.nodes[node].own : in_package;
    if (shown == 0) continue;
    const Source& function = tree.places[tree.place_of(shown).function].source;
    accumulate(by_function[function].first, part_ns);
    accumulate(by_function[function].second[tree.place_of(shown).source], part_ns);
    if (in_package != shown)
      accumulate(callees[function][tree.places[tree.place_of(in_package).function].source], part_ns);
  }
  if (by_function.empty()) return std::nullopt;
  const auto most = [](const std::map<Source, int64_t>& places) {
    return std::ranges::max_element(places, {}, [](const auto& entry) { return entry.second; })->first;
  };
  const auto& [function, own] =
      *std::ranges::max_element(by_function, {}, [](const auto& entry) { return entry.second.first; });
  Blame blame{most(own.second), own.first};
  if (callees.contains(function)) blame.callee = most(callees[function]);
  return blame;
}

SlowProducts KernelSymptoms::slow_products() const {
  const Peaks peaks = peaks_of_devices(products);
  SlowProducts slow{.has_tf32 = peaks.of("tf32").has_value()};
  for (const auto& [key, work] : products.rows) {
    std::optional<SlowProducts::Product> product = judge_product(work, peaks);
    if (!product) continue;
    std::tie(product->name, product->shape) = key;
    slow.products.push_back(std::move(*product));
  }
  std::ranges::stable_sort(slow.products, std::greater(), &SlowProducts::Product::saved_ns);
  slow.products.resize(std::min(slow.products.size(), kMostSlowProducts));
  return slow;
}

KernelSymptoms kernel_symptoms_of(const Tables& tables, const Tables& rank) {
  KernelSymptoms symptoms;
  if (tables.tasks.size() == 0) return symptoms;
  add_fusable_runs(tables, rank, symptoms);
  const bool has_peaks = std::ranges::any_of(tables.devices, [&](const Device& device) {
    return !peaks_of_model(tables.strings[device.name]).rates.empty();
  });
  if (has_peaks) symptoms.products = roofline_facts(tables, rank, WhichWork::products);
  return symptoms;
}

}  // namespace opscope
