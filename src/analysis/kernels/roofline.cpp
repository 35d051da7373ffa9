#include "analysis/kernels/roofline.hpp"

#include <set>

#include "analysis/durations.hpp"
#include "analysis/kernels/work.hpp"
#include "analysis/origins.hpp"
#include "analysis/steps/step_bounds.hpp"

namespace opscope {
namespace {

bool runs_in_tf32(std::string_view kernel) {
  return std::ranges::any_of(std::array{"tf32", "tensorop_s1688", "s1688gemm"},
                             [&](const char* word) { return kernel.find(word) != std::string_view::npos; });
}

bool crosses_a_bus(std::string_view copy) {
  return std::ranges::any_of(std::array{"HtoD", "DtoH", "PtoP", "Host"},
                             [&](const char* word) { return copy.find(word) != std::string_view::npos; });
}

class RooflineCounter {
 public:
  RooflineCounter(const Tables& tables, const Tables& rank, WhichWork which)
      : tables_(tables),
        scopes_(tables.scopes),
        choice_(choose_steps(rank)),
        since_ns_(end_of_warmup_ns(rank).value_or(INT64_MIN)),
        finder_(tables),
        facts_{.has_device = tables.has_device(), .follows_warmup = since_ns_ != INT64_MIN} {
    for (const StringId id : tables.strings.ids()) {
      const Formula formula = formula_of(tables.strings[id]);
      const bool is_product = formula == Formula::product || formula == Formula::product_with_sum;
      formulas_.add(which == WhichWork::all || is_product ? formula : Formula::none);
    }
    settings_ = settings_by_scope(tables, formulas_);
  }

  RooflineFacts count() && {
    find_owners();
    facts_.has_device ? time_by_tasks() : time_by_operators();
    for (Owner& owner : owners_) add(owner);
    add_steps();
    for (auto& [key, work] : rows_)
      facts_.merge(
          {.rows = {
               {{std::string(tables_.strings[key.first]), std::string(tables_.strings[key.second])}, work}}});
    return std::move(facts_);
  }

 private:
  static constexpr uint32_t kNoOwner = UINT32_MAX;

  // An operator with a formula, and none around it.
  struct Owner {
    ScopeId scope;
    int64_t time_ns = 0;
    bool is_tf32 = false;
  };

  bool counts(ScopeId id) const {
    return starts_here(tables_, id) && scopes_.start_ns[id] >= since_ns_ && !scopes_.flags[id].excluded &&
           !scopes_.flags[id].unfinished &&
           tables_.processes[tables_.threads[scopes_.thread[id]].process].role == Process::Role::main;
  }

  // Under autocast an operator casts its inputs, and calls itself with those.
  std::vector<ScopeId> without_casts(std::vector<ScopeId> operators) const {
    std::vector<ScopeId> casts;
    for (const ScopeId id : operators) {
      const ScopeId parent = scopes_.parent[id];
      if (parent != ScopeId::none && scopes_.name[parent] == scopes_.name[id] &&
          scopes_.shape[id] != StringId::empty)
        casts.push_back(parent);
    }
    std::ranges::sort(casts);
    std::erase_if(operators, [&](ScopeId id) { return std::ranges::binary_search(casts, id); });
    return operators;
  }

  void find_owners() {
    std::vector<ScopeId> operators;
    for (const ScopeId id : scopes_.ids()) {
      if (formulas_[scopes_.name[id]] != Formula::none) operators.push_back(id);
    }
    owner_of_.resize(scopes_.size());
    size_t row = 0;
    const auto inherit_until = [&](size_t end) {
      for (; row < end; ++row) {
        const ScopeId parent = scopes_.parent.data()[row];
        owner_of_.data()[row] = parent != ScopeId::none ? owner_of_[parent] : kNoOwner;
      }
    };
    for (const ScopeId id : without_casts(std::move(operators))) {
      inherit_until(index_of(id) + 1);
      if (owner_of_[id] != kNoOwner) continue;
      owner_of_[id] = static_cast<uint32_t>(owners_.size());
      owners_.push_back({id, facts_.has_device ? 0 : scopes_.duration_ns(id)});
    }
    inherit_until(scopes_.size());
    facts_.has_shapes =
        std::ranges::any_of(scopes_.shape, [](StringId shape) { return shape != StringId::empty; });
  }

  void time_by_operators() {
    Column<ScopeId, uint8_t> is_in_operator(scopes_.size());
    for (const ScopeId id : scopes_.ids()) {
      const ScopeId parent = scopes_.parent[id];
      const bool is_inner = parent != ScopeId::none && is_in_operator[parent] != 0;
      is_in_operator[id] = is_inner || scopes_.kind[id] == ScopeKind::op ? 1 : 0;
      if (!is_inner && is_in_operator[id] != 0 && counts(id))
        accumulate(facts_.compute_ns, scopes_.duration_ns(id));
    }
  }

  void time_by_tasks() {
    const TaskTable& tasks = tables_.tasks;
    Column<StringId, std::optional<std::pair<bool, bool>>> known(tables_.strings.size());
    std::optional<int32_t> last_device;
    for (const TaskId task : tasks.ids()) {
      const ScopeId launch = tasks.launch[task];
      auto& traits = known[tasks.name[task]];
      const std::string_view name = tables_.strings[tasks.name[task]];
      if (!traits)
        traits = {tasks.task_class[task] == TaskClass::memory && crosses_a_bus(name), runs_in_tf32(name)};
      if (tasks.task_class[task] == TaskClass::communication || traits->first) continue;
      if (launch != ScopeId::none ? !counts(launch)
                                  : !is_selected(tables_, task) || tasks.start_ns[task] < since_ns_)
        continue;
      accumulate(facts_.compute_ns, tasks.duration_ns(task));
      if (std::exchange(last_device, tasks.device[task]) != tasks.device[task])
        devices_.insert(tasks.device[task]);
      if (launch == ScopeId::none || owner_of_[launch] == kNoOwner) continue;
      Owner& owner = owners_[owner_of_[launch]];
      accumulate(owner.time_ns, tasks.duration_ns(task));
      owner.is_tf32 = owner.is_tf32 || traits->second;
    }
  }

  void add(const Owner& owner) {
    const ScopeId id = owner.scope;
    if (owner.time_ns <= 0 || !counts(id)) return;
    const Formula formula = formulas_[scopes_.name[id]];
    const std::pair key(scopes_.name[id], scopes_.shape[id]);
    const auto settings = settings_.find(id);
    const auto [known, added] =
        estimates_.try_emplace({key, settings != settings_.end() ? settings->second : OperatorSettings()});
    auto& [work, its_row] = known->second;
    if (added) work = estimate_work(formula, tables_.strings[key.second], known->first.second);
    if (work.flops + work.bytes <= 0) return;
    if (added) its_row = &rows_[key];
    RooflineFacts::Work& row = *its_row;
    ++row.count;
    row.flops += work.flops;
    row.bytes += work.bytes;
    accumulate(row.time_ns, owner.time_ns);
    if ((added || owner.is_tf32) && row.element_type != "tf32")
      row.element_type = owner.is_tf32 && work.element_type == "float32" ? "tf32" : work.element_type;
    row.is_matrix_work = is_matrix_work(formula);
    row.is_misaligned = work.is_misaligned;
    const std::optional<size_t> step = finder_.find(scopes_.thread[id], scopes_.start_ns[id]);
    if (step && is_judged(tables_.steps[*step])) row.flops_in_steps += work.flops;
  }

  bool is_judged(const StepRow& step) const {
    return !step.excluded && !step.unfinished && choice_.has_operators(step);
  }

  void add_steps() {
    const std::vector<Interval> bounds = step_bounds(tables_);
    for (size_t row = 0; row < bounds.size(); ++row) {
      for (size_t device = 0; device < std::max<size_t>(devices_.size(), 1) && is_judged(tables_.steps[row]);
           ++device)
        accumulate(facts_.step_ns, tables_.window.clip(bounds[row]).length_ns());
    }
    for (const int32_t device : devices_) {
      const auto found = std::ranges::find(tables_.devices, device, &Device::device);
      facts_.hardware[found != tables_.devices.end() ? std::string(tables_.strings[found->name]) : ""] = true;
    }
    for (const Process& process : tables_.processes) {
      if (!facts_.has_device && process.role == Process::Role::main)
        facts_.hardware[std::string(tables_.strings[process.host])] = true;
    }
  }

  using Key = std::pair<StringId, StringId>;

  const Tables& tables_;
  const ScopeTable& scopes_;
  StepChoice choice_;
  int64_t since_ns_;
  StepFinder finder_;
  RooflineFacts facts_;
  Column<StringId, Formula> formulas_;
  std::map<ScopeId, OperatorSettings> settings_;
  ScopeTable::Of<uint32_t> owner_of_;
  std::vector<Owner> owners_;
  std::set<int32_t> devices_;
  std::map<std::pair<Key, OperatorSettings>, std::pair<OperatorWork, RooflineFacts::Work*>> estimates_;
  std::map<Key, RooflineFacts::Work> rows_;
};

// What is no matrix work runs on the plain units, mostly in float32.
std::optional<double> flops_peak_for(const RooflineFacts::Work& work, const Peaks& peaks) {
  return peaks.of(work.is_matrix_work || work.element_type == "float64" ? work.element_type : "float32");
}

}  // namespace

void RooflineFacts::merge(RooflineFacts other) {
  for (const auto& [key, more] : other.rows) {
    const auto [known, added] = rows.try_emplace(key, more);
    if (added) continue;
    Work& work = known->second;
    work.count += more.count;
    work.flops += more.flops;
    work.bytes += more.bytes;
    work.flops_in_steps += more.flops_in_steps;
    accumulate(work.time_ns, more.time_ns);
    if (more.element_type == "tf32") work.element_type = more.element_type;
  }
  accumulate(compute_ns, other.compute_ns);
  accumulate(step_ns, other.step_ns);
  has_device = has_device || other.has_device;
  has_shapes = has_shapes || other.has_shapes;
  follows_warmup = follows_warmup || other.follows_warmup;
  hardware.merge(other.hardware);
}

RooflineFacts roofline_facts(const Tables& tables, const Tables& rank, WhichWork which) {
  return RooflineCounter(tables, rank, which).count();
}

std::optional<Roof> roof_of(const RooflineFacts::Work& work, const Peaks& peaks) {
  const std::optional<double> bandwidth = peaks.of(kMemoryPeak), rate = flops_peak_for(work, peaks);
  if (!bandwidth || work.bytes <= 0 || (!rate && work.is_matrix_work)) return std::nullopt;
  const double computing_ns = rate ? work.flops / *rate * 1e9 : 0, moving_ns = work.bytes / *bandwidth * 1e9;
  const double least_ns = std::max(computing_ns, moving_ns);
  return Roof{computing_ns > moving_ns, least_ns / static_cast<double>(work.time_ns), least_ns};
}

std::optional<double> mfu_of(const RooflineFacts& facts, const Peaks& peaks) {
  double least_ns = 0;
  for (const auto& [key, work] : facts.rows) {
    if (!work.is_matrix_work) continue;
    const std::optional<double> rate = flops_peak_for(work, peaks);
    if (!rate) return std::nullopt;
    least_ns += work.flops_in_steps / *rate * 1e9;
  }
  return least_ns > 0 && facts.step_ns > 0 ? std::optional(least_ns / static_cast<double>(facts.step_ns))
                                           : std::nullopt;
}

Peaks peaks_of_devices(const RooflineFacts& facts) {
  Peaks peaks;
  for (const auto& entry : facts.hardware) {
    const Peaks own = facts.has_device ? peaks_of_model(entry.first) : Peaks();
    if (own.rates.empty() || (!peaks.rates.empty() && own.rates != peaks.rates)) return {};
    peaks = own;
  }
  return peaks;
}

}  // namespace opscope
