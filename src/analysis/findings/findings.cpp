#include "analysis/findings/findings.hpp"

#include <memory>
#include <set>

#include "analysis/findings/slow_steps.hpp"
#include "analysis/stacks/causes.hpp"
#include "analysis/stacks/usage_findings.hpp"
#include "base/parallel.hpp"

namespace opscope {
namespace {

// The least cost that is worth a finding, as one part in so many of the time.
constexpr int64_t kInputOneIn = 10, kLaunchOneIn = 5, kSyncOneIn = 20, kCommunicationOneIn = 10;
constexpr int64_t kCopiesOneIn = 20, kCompileOneIn = 50, kIdleOneIn = 3, kKernelsOneIn = 10;
constexpr int64_t kLeastCostNs = 200'000;
constexpr int64_t kLeastGrowthBytes = 16 << 10;

// A profiler may stop following the device before it stops marking steps.
size_t steps_until_tasks_end(std::span<const StepSplit> steps, const StepChoice& choice) {
  for (size_t count = steps.size(); count > 0; --count) {
    const StepSplit& step = steps[count - 1];
    const bool is_busy = std::ranges::any_of(std::array{Part::compute, Part::communication, Part::memory},
                                             [&](Part part) { return step.parts_ns[index_of(part)] > 0; });
    if (is_busy && choice.has_tasks(step)) return count;
  }
  return steps.size();
}

class RankDoctor {
 public:
  // Where a rank has light steps and detailed ones, some faults show best in other steps than the usual ones.
  enum class Look : uint8_t { usual, all, detailed };

  RankDoctor(const RankFacts& facts, const Symptoms& symptoms, Look look)
      : facts_(facts), symptoms_(symptoms), choice_(symptoms.choice), turns_(turns_of(facts.steps.rows)) {
    std::vector<const StepSplit*> judged;
    const bool needs_tasks = facts.steps.has_device && look == Look::usual;
    if (look == Look::all) choice_ = choice_.both_kinds();
    if (look == Look::detailed || (needs_tasks && !choice_.keeps_tasks)) choice_ = choice_.by(false);
    const size_t count = needs_tasks ? steps_until_tasks_end(turns_, choice_) : turns_.size();
    for (size_t at = 0; at < count; ++at) {
      const StepSplit& turn = turns_[at];
      if (!(needs_tasks ? choice_.has_tasks(turn) : choice_.is_usual(turn))) continue;
      judged.push_back(&facts.steps.rows[at]);
      judged_turns_.push_back(&turn);
      ++steps_;
      accumulate(whole_ns_, turn.duration_ns);
      for (size_t part = 0; part < kPartCount; ++part) accumulate(parts_ns_[part], turn.parts_ns[part]);
      worst_input_ns_ = std::max(worst_input_ns_, turn.parts_ns[index_of(Part::data)]);
    }
    if (choice_.run_steps > 0) std::tie(steps_, whole_ns_) = std::pair(choice_.run_steps, choice_.run_ns);
    slow_ = excess_of_slow_steps(judged);
    long_pause_ns_ = least_long_pause_ns(judged_turns_);
    for (const StepSplit* turn : judged_turns_) {
      if (turn->pause_ns < long_pause_ns_) continue;
      accumulate(slow_.all_ns, turn->pause_ns + turn->input_before_ns + turn->communication_before_ns);
      accumulate(in_pauses_ns_[index_of(Part::data)], turn->input_before_ns);
      accumulate(in_pauses_ns_[index_of(Part::communication)], turn->communication_before_ns);
    }
    for (const DeviceUse& use : symptoms.devices.uses()) devices_.merge(use);
    if (!symptoms.choice.has_steps) judge_without_steps();
  }

  std::vector<Finding> examine() const {
    const std::optional<Finding> input = input_bound();
    std::vector<Finding> found;
    for (const std::optional<Finding>& finding :
         {input, launch_bound(), host_sync(), exposed_communication(),
          find_slow_steps(facts_.steps.rows, choice_, input.has_value()), recompilation(), idle_device(),
          slow_copies(), memory_growth(), unfused(), slow_products()}) {
      if (finding) found.emplace_back(*finding).rank = facts_.collectives.rank;
    }
    // With a tenth of the tasks missing, what seems idle or exposed may be where they ran.
    if (symptoms_.lost_tasks > devices_.tasks / 10) {
      std::erase_if(found, [](const Finding& finding) {
        const std::string_view id = finding.id();
        return id == "launch-bound" || id == "host-sync" || id == "idle-device" ||
               id == "exposed-communication";
      });
    }
    return found;
  }

  Finding with_cost(int64_t cost_ns) const {
    return {.cost_ns = cost_ns, .whole_ns = whole_ns_, .steps = steps_};
  }
  JudgedRank judged() const {
    return {facts_, symptoms_, choice_, judged_turns_, cores_in_use(judged_turns_, symptoms_.stacks)};
  }
  bool goes_by_light() const { return choice_.is_sampled && choice_.goes_by_light; }
  // A wait for a rank whose profiler had not started says nothing of the job.
  void leave_out_startup(const RanksResult& ranks) {
    const auto row = std::ranges::find(ranks.rows, facts_.collectives.rank, &RanksResult::Row::rank);
    const int64_t wait_ns =
        row != ranks.rows.end() ? std::min(row->startup_ns, part_ns(Part::communication)) : 0;
    parts_ns_[index_of(Part::communication)] -= wait_ns;
    whole_ns_ -= wait_ns;
    slow_.all_ns = std::max<int64_t>(slow_.all_ns - wait_ns, 0);
    slow_.communication_ns = std::max<int64_t>(slow_.communication_ns - wait_ns, 0);
  }
  int64_t part_ns(Part part) const { return parts_ns_[index_of(part)]; }

 private:
  void judge_without_steps() {
    const auto device_count = static_cast<int64_t>(symptoms_.devices.uses().size());
    if (device_count == 0) {
      whole_ns_ = symptoms_.duration_ns;
      parts_ns_[index_of(Part::data)] = std::min(whole_ns_, most_of(Part::data).second);
      return;
    }
    whole_ns_ = symptoms_.stalls.judged_ns;
    parts_ns_[index_of(Part::data)] = symptoms_.stalls.input_ns;
    parts_ns_[index_of(Part::communication)] = devices_.exposed_communication_ns / device_count;
    parts_ns_[index_of(Part::memory)] =
        (devices_.busy_ns - devices_.compute_ns - devices_.exposed_communication_ns) / device_count;
  }

  // A long stall must not hide what all the other steps have.
  int64_t least_cost_ns(int64_t one_in) const {
    return std::max(kLeastCostNs, (whole_ns_ - slow_.all_ns) / one_in);
  }

  // What lies in long pauses is held against all the time.
  bool is_costly_only_by_pauses(Part part, int64_t cost_ns, int64_t one_in) const {
    return cost_ns - in_pauses_ns_[index_of(part)] < least_cost_ns(one_in) && cost_ns < whole_ns_ / one_in;
  }

  template <typename Evidence>
  std::optional<Finding> if_costly(int64_t cost_ns, int64_t one_in, Evidence evidence) const {
    if (cost_ns < least_cost_ns(one_in)) return std::nullopt;
    Finding finding = with_cost(std::min(cost_ns, whole_ns_));
    finding.evidence = std::move(evidence);
    return finding;
  }

  // The idle time of slow steps comes out of the launches' time, then the synchronisations', then the rest.
  // But a call that stalls has made its launch, so that time is among the rest.
  int64_t slow_delay_ns() const {
    return std::min({slow_.runtime_ns, slow_.idle_ns, symptoms_.stalls.delayed_ns});
  }
  int64_t slow_idle_beyond(int64_t taken_ns) const {
    return std::max<int64_t>(slow_.idle_ns - slow_delay_ns() - taken_ns, 0);
  }

  NamedTime most_of(Part part) const {
    NamedTime most;
    for (const auto& [key, time_ns] : facts_.self_ns) {
      if (key.first == part && time_ns > most.second) most = {key.second, time_ns};
    }
    return most;
  }

  std::optional<Finding> input_bound() const {
    // One long wait, as for an epoch's first batch, is a slow step.
    const int64_t others_ns = part_ns(Part::data) - worst_input_ns_;
    if (steps_ >= 4 && others_ns < (whole_ns_ - slow_.all_ns - worst_input_ns_) / (2 * kInputOneIn))
      return std::nullopt;
    if (is_costly_only_by_pauses(Part::data, part_ns(Part::data), kInputOneIn)) return std::nullopt;
    return if_costly(part_ns(Part::data), kInputOneIn,
                     InputBound{worst_input_ns_, most_of(Part::data).first});
  }

  std::optional<Finding> launch_bound() const {
    const Stalls& stalls = symptoms_.stalls;
    LaunchBound evidence{
        std::min(stalls.idle_ns, whole_ns_), stalls.tasks, stalls.task_ns,
        stalls.long_waits_ns - slow_idle_beyond(0) > (stalls.launch_ns - slow_idle_beyond(0)) / 2};
    evidence.judged_ns = std::min(stalls.judged_ns, whole_ns_);
    evidence.least_cost_ns = least_cost_ns(kLaunchOneIn);
    evidence.devices = symptoms_.devices.uses().size();
    TimeByScope scopes = stalls.host_scopes;
    int64_t scoped_ns = 0;
    for (const auto& entry : scopes) accumulate(scoped_ns, entry.second);
    // With nothing but calls to the device, the host was not recorded.
    if (std::ranges::any_of(scopes,
                            [](const auto& entry) { return entry.first.second != ScopeKind::runtime; }))
      scopes[{"", ScopeKind::python}] = stalls.launch_ns + stalls.sync_ns - scoped_ns - slow_.other_ns;
    for (const auto& [scope, time_ns] : largest(scopes, 3)) {
      if (time_ns >= (stalls.launch_ns - slow_idle_beyond(0)) / 20)
        evidence.scopes.emplace_back(scope.first, time_ns);
    }
    // Compiling launches nothing either, and has a finding of its own.
    evidence.recording_ns = goes_by_light() ? 0 : symptoms_.recording_ns;
    int64_t cost_ns =
        stalls.launch_ns - slow_idle_beyond(0) - evidence.recording_ns * static_cast<int64_t>(steps_);
    for (const auto& [scope, time_ns] : stalls.host_scopes)
      cost_ns -= scope.second == ScopeKind::compile ? time_ns : 0;
    return if_costly(cost_ns, kLaunchOneIn, std::move(evidence));
  }

  std::optional<Finding> idle_device() const {
    const Stalls& stalls = symptoms_.stalls;
    const int64_t cost_ns = stalls.delayed_ns + stalls.unknown_ns - slow_delay_ns() -
                            slow_idle_beyond(stalls.launch_ns + stalls.sync_ns);
    // It is what no other cause explains, and so is too rough to be judged beside a long stall.
    if (cost_ns < whole_ns_ / kIdleOneIn) return std::nullopt;
    return if_costly(cost_ns, kIdleOneIn, IdleDevice{stalls.delayed_ns, stalls.unknown_ns});
  }

  std::optional<Finding> host_sync() const {
    const Stalls& stalls = symptoms_.stalls;
    HostSync evidence{{stalls.syncs.begin(), stalls.syncs.end()}};
    std::erase_if(evidence.places,
                  [&](const auto& place) { return place.second.idle_ns <= stalls.sync_ns / 20; });
    std::ranges::stable_sort(evidence.places, std::greater(),
                             [](const auto& place) { return place.second.idle_ns; });
    return if_costly(stalls.sync_ns - slow_idle_beyond(stalls.launch_ns), kSyncOneIn, std::move(evidence));
  }

  std::optional<Finding> exposed_communication() const {
    const double hidden = devices_.exposed_communication_ns > 0
                              ? static_cast<double>(devices_.communication_ns) /
                                    static_cast<double>(devices_.exposed_communication_ns)
                              : 0;
    const int64_t exposed_ns = part_ns(Part::communication) - slow_.communication_ns;
    if (is_costly_only_by_pauses(Part::communication, exposed_ns, kCommunicationOneIn)) return std::nullopt;
    return if_costly(
        exposed_ns, kCommunicationOneIn,
        ExposedCommunication{static_cast<int64_t>(std::min(hidden * static_cast<double>(exposed_ns), 1e18)),
                             most_of(Part::communication)});
  }

  std::optional<Finding> recompilation() const {
    Finding finding;
    Recompilation evidence;
    std::set<std::string_view> labels;
    int64_t pauses_ns = 0;
    for (const StepSplit& turn : turns_) {
      if ((labels.insert(turn.label).second && choice_.has_first_of(turn.label)) || turn.warmup) continue;
      ++finding.steps;
      accumulate(finding.whole_ns, turn.duration_ns);
      accumulate(finding.cost_ns, turn.compile_ns);
      if (const int64_t idle_ns = turn.pause_ns - turn.compile_ns; idle_ns >= long_pause_ns_)
        accumulate(pauses_ns, idle_ns);
      if (turn.compile_ns > 0 && ++evidence.count <= 5) evidence.first_steps.push_back(turn.index);
    }
    measure_against_run(finding, choice_);
    if (evidence.count == 0 || finding.cost_ns < (finding.whole_ns - pauses_ns) / kCompileOneIn)
      return std::nullopt;
    finding.evidence = std::move(evidence);
    return finding;
  }

  std::optional<Finding> slow_copies() const {
    const auto& copies = symptoms_.copies;
    if (copies.empty()) return std::nullopt;
    const auto& [name, most] =
        *std::ranges::max_element(copies, {}, [](const auto& entry) { return entry.second.time_ns; });
    int64_t copies_ns = 0;
    int64_t memory_ns = 0;
    for (const auto& entry : copies) accumulate(copies_ns, entry.second.time_ns);
    for (const auto& [key, time_ns] : facts_.self_ns)
      accumulate(memory_ns, key.first == Part::memory ? time_ns : 0);
    SlowCopies evidence{name, most.count};
    if (most.timed_ns > 0) {
      evidence.bytes = most.bytes;
      evidence.bytes_per_second = static_cast<double>(most.bytes) * 1e9 / static_cast<double>(most.timed_ns);
    }
    evidence.is_pageable = name.find("Pageable") != std::string::npos;
    // The copies have their share of the memory tasks that nothing hides.
    const double share =
        static_cast<double>(copies_ns) / static_cast<double>(std::max<int64_t>(memory_ns, 1));
    const auto exposed_ns = static_cast<double>(part_ns(Part::memory) - slow_.memory_ns);
    return if_costly(static_cast<int64_t>(std::min(share, 1.0) * exposed_ns), kCopiesOneIn,
                     std::move(evidence));
  }

  std::optional<Finding> unfused() const {
    std::optional<Finding> finding =
        if_costly(each_device_ns(symptoms_.kernels.saved_ns), kKernelsOneIn, symptoms_.kernels.unfused());
    if (finding) finding->blame = symptoms_.kernels.source_of_unfused();
    return finding;
  }

  std::optional<Finding> slow_products() const {
    SlowProducts evidence = symptoms_.kernels.slow_products();
    int64_t saved_ns = 0;
    for (const SlowProducts::Product& product : evidence.products) accumulate(saved_ns, product.saved_ns);
    return if_costly(each_device_ns(saved_ns), kKernelsOneIn, std::move(evidence));
  }

  int64_t each_device_ns(int64_t all_ns) const {
    return all_ns / std::max<int64_t>(std::ssize(symptoms_.devices.uses()), 1);
  }

  std::optional<MemoryGrowth> growth_of(const MemoryUse& use) const {
    std::vector<int64_t> ends;
    for (const MemoryUse::Step& step : use.steps) {
      if (step.is_warm) ends.push_back(step.end_bytes);
    }
    if (ends.size() < 4) return std::nullopt;
    const int64_t changes = std::ssize(ends) - 1;
    int64_t rises = 0;
    int64_t falls = 0;
    for (size_t at = 1; at < ends.size(); ++at) {
      rises += ends[at] > ends[at - 1] ? 1 : 0;
      falls += ends[at] < ends[at - 1] ? 1 : 0;
    }
    // A cache that has filled has stopped growing.
    if (ends.back() <= ends[ends.size() / 2] ||
        (use.growers.empty() && !keeps_growing(rises, falls, changes)))
      return std::nullopt;
    MemoryGrowth growth{use.device, (ends.back() - ends.front()) / choice_.steps_in_run(changes),
                        ends.back()};
    if (!use.growers.empty()) growth.grower = use.growers.front();
    const bool matters = growth.bytes_per_step >= kLeastGrowthBytes ||
                         ends.back() - ends.front() >= std::max(use.peak_bytes / 10, 64 * kLeastGrowthBytes);
    return matters ? std::optional(growth) : std::nullopt;
  }

  std::optional<Finding> memory_growth() const {
    std::optional<MemoryGrowth> fastest;
    for (const MemoryUse& use : symptoms_.memory.uses) {
      const std::optional<MemoryGrowth> growth = growth_of(use);
      if (growth && (!fastest || growth->bytes_per_step > fastest->bytes_per_step)) fastest = growth;
    }
    if (!fastest) return std::nullopt;
    Finding finding = with_cost(0);
    finding.evidence = *fastest;
    return finding;
  }

  const RankFacts& facts_;
  const Symptoms& symptoms_;
  StepChoice choice_;
  std::vector<StepSplit> turns_;
  std::vector<const StepSplit*> judged_turns_;
  DeviceUse devices_;
  SlowExcess slow_;
  uint64_t steps_ = 0;
  int64_t whole_ns_ = 0, worst_input_ns_ = 0, long_pause_ns_ = 0;
  PartTimes parts_ns_{}, in_pauses_ns_{};
};

void add_waiting(ExposedCommunication& talk, const Finding& finding, const RanksResult& ranks) {
  const auto row = std::ranges::find(ranks.rows, finding.rank.value_or(0), &RanksResult::Row::rank);
  if (row == ranks.rows.end() || row->wait_ns <= 0) return;
  // A few collectives say nothing of a pipeline's sends and receives.
  if (row->wait_ns < finding.cost_ns / 2 / ranks.stands_for - row->transfer_ns) return;
  const auto wait_ns = static_cast<double>(row->wait_ns);
  talk.waiting_share = wait_ns / (wait_ns + static_cast<double>(row->transfer_ns));
  talk.most_often_last = std::ranges::max_element(ranks.rows, {}, &RanksResult::Row::last_arrivals)->rank;
}

// How much a rank's finding has to say of the job's.
int64_t weight_of(const Finding& finding) {
  if (const auto* slow = std::get_if<SlowStep>(&finding.evidence)) return own_excess_ns(*slow);
  if (const auto* growth = std::get_if<MemoryGrowth>(&finding.evidence)) return growth->bytes_per_step;
  return finding.cost_ns;
}

bool needs_all_steps(const Finding& finding) {
  return finding.id() == "slow-step" || finding.id() == "step-drift" || finding.id() == "memory-growth";
}

// With no device, only operators tell whether a collective ran beside them.
bool needs_operators(const Finding& finding, bool has_device) {
  return finding.id() == "unfused" || finding.id() == "slow-product" ||
         (finding.id() == "exposed-communication" && !has_device);
}

// It may have ended before the recording turned light. Recording slows small operators most.
bool may_show_only_in_opening(const Finding& finding) {
  const auto* const code = std::get_if<HostCode>(&finding.evidence);
  return finding.id() == "host-wait" || finding.id() == "input-bound" ||
         (code != nullptr && !code->has_small_ops);
}

std::vector<Finding> look_again(std::span<const JudgedRank> ranks, size_t place, RankDoctor::Look look) {
  const RankDoctor doctor(ranks[place].facts, ranks[place].symptoms, look);
  std::vector<JudgedRank> again;
  again.reserve(ranks.size());
  for (const JudgedRank& rank : ranks) again.push_back(&rank == &ranks[place] ? doctor.judged() : rank);
  std::vector<Finding> found = doctor.examine();
  find_causes_in_code(again, place, found);
  return found;
}

// For a rank that has light steps.
void add_other_looks(std::span<const JudgedRank> ranks, size_t place, bool went_by_light,
                     std::vector<Finding>& found) {
  const StepChoice& choice = ranks[place].symptoms.choice;
  const bool has_device = ranks[place].facts.steps.has_device;
  std::erase_if(found, [&](const Finding& finding) {
    return needs_all_steps(finding) || (went_by_light && needs_operators(finding, has_device));
  });
  for (Finding& finding : found)
    finding.among = went_by_light ? Finding::Among::light : Finding::Among::detailed;
  std::ranges::copy_if(look_again(ranks, place, RankDoctor::Look::all), std::back_inserter(found),
                       needs_all_steps);
  if (went_by_light && choice.has_both) {
    for (Finding& finding : look_again(ranks, place, RankDoctor::Look::detailed)) {
      const bool is_new = std::ranges::find(found, finding.id(), &Finding::id) == found.end();
      const bool is_early = choice.has_opening && is_new && may_show_only_in_opening(finding);
      finding.among = is_early ? Finding::Among::opening : Finding::Among::few_detailed;
      if (is_early || needs_operators(finding, has_device)) found.push_back(std::move(finding));
    }
  }
  drop_repeats(found);
}

}  // namespace

std::vector<Finding> find_faults(std::span<const RankFacts> facts, std::span<const Symptoms> symptoms,
                                 const LookAtSteps& look) {
  const RanksResult ranks = facts.size() > 1 ? analyse_ranks(facts) : RanksResult();
  const std::optional<RanksResult::Straggler>& straggler = ranks.straggler;
  std::map<std::string_view, Finding> by_id;
  std::vector<std::unique_ptr<RankDoctor>> doctors(facts.size());
  parallel_for(facts.size(), [&](size_t place) {
    doctors[place] = std::make_unique<RankDoctor>(facts[place], symptoms[place], RankDoctor::Look::usual);
    doctors[place]->leave_out_startup(ranks);
  });
  std::vector<JudgedRank> judged;
  judged.reserve(doctors.size());
  for (const auto& doctor : doctors) judged.push_back(doctor->judged());
  std::vector<std::vector<Finding>> of_ranks(facts.size());
  parallel_for(facts.size(), [&](size_t place) {
    const RankDoctor& doctor = *doctors[place];
    std::vector<Finding>& found = of_ranks[place] = doctor.examine();
    if (straggler && straggler->rank == facts[place].collectives.rank) {
      Finding& late = found.emplace_back(doctor.with_cost(0));
      late.evidence = *straggler;
      late.rank = straggler->rank;
      late.cost_ns = std::min<int64_t>(
          late.whole_ns,
          static_cast<int64_t>(
              std::min(1e18, static_cast<double>(straggler->late_ns) * straggler->share() *
                                 static_cast<double>(straggler->has_steps ? late.steps : straggler->steps))));
    }
    find_causes_in_code(judged, place, found);
    if (symptoms[place].choice.is_sampled) add_other_looks(judged, place, doctor.goes_by_light(), found);
    // The others' communication is their wait for it.
    if (straggler && straggler->rank != facts[place].collectives.rank) {
      std::erase_if(found, [](const Finding& finding) {
        return std::holds_alternative<ExposedCommunication>(finding.evidence);
      });
    }
  });
  for (size_t place = 0; place < facts.size(); ++place) {
    for (Finding& finding : of_ranks[place]) {
      finding.stands_for = symptoms[place].choice.stands_for;
      const auto [known, added] = by_id.try_emplace(finding.id(), finding);
      finding.ranks = known->second.ranks += added ? 0 : 1;
      if (weight_of(finding) > weight_of(known->second)) known->second = finding;
    }
  }
  std::vector<Finding> findings;
  for (auto& [id, finding] : by_id) {
    for (size_t place = 0; place < facts.size(); ++place) {
      const auto own = std::ranges::find(of_ranks[place], id, &Finding::id);
      if (own != of_ranks[place].end() && have_one_source(&finding, &*own))
        finding.nodes_of_ranks[place] = std::move(own->blame->nodes);
    }
    if (auto* slow = std::get_if<SlowStep>(&finding.evidence))
      explain(*slow, look(slow->slowest, slow->typical));
    if (auto* talk = std::get_if<ExposedCommunication>(&finding.evidence)) add_waiting(*talk, finding, ranks);
    findings.push_back(std::move(finding));
  }
  std::ranges::stable_sort(findings, std::greater(), &Finding::run_cost_ns);
  return findings;
}

}  // namespace opscope
