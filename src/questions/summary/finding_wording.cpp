#include "questions/summary/finding_wording.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "questions/ranks/ranks_report.hpp"
#include "questions/requests/requests_report.hpp"
#include "questions/summary/code_wording.hpp"
#include "report/source_text.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

constexpr int64_t kLeastForAverage = 10;

std::string listed(const std::vector<std::string>& items) {
  if (items.size() < 2) return items.empty() ? "" : items.front();
  return fmt::format("{} and {}", fmt::join(items.begin(), items.end() - 1, ", "), items.back());
}

class Wording {
 public:
  Wording(const Finding& finding, const Summary& summary, std::string_view trace)
      : finding_(finding), summary_(summary), trace_(trace) {}

  FindingText operator()(const InputBound& input) const {
    const bool is_in_process = input.scope.find("SingleProcess") != std::string::npos;
    std::string evidence = input.scope.empty() ? "" : fmt::format("The time is in {}", quoted(input.scope));
    if (!evidence.empty()) {
      evidence += is_in_process ? ", so batches are made in the training process itself." : ".";
      if (finding_.steps > 1)
        evidence += fmt::format(" The longest wait in a step is {}.", format_duration(input.worst_ns));
    }
    const std::string cause = naming(input.is_in_workers ? "The workers spend most in" : "Most is in");
    return {fmt::format("Waiting for input takes {}{}.{}", cost(), where(), cause), evidence,
            (finding_.blame ? "Make that line cheaper if you can. " : "") +
                (is_in_process
                     ? "Give the DataLoader workers, as num_workers=4, with persistent_workers=True and "
                       "pin_memory=True."
                     : fmt::format("Add data workers or {}. If the cores or the disk are full already, "
                                   "decode and resize the data ahead of time.",
                                   is_pytorch() ? "raise prefetch_factor" : "prefetch more")),
            finding_.blame ? command("lines", "--own") : command("ops", "--sort total")};
  }

  FindingText operator()(const LaunchBound& launch) const {
    std::string evidence =
        fmt::format("{} idle for {} of the time{}",
                    launch.devices > 1 ? fmt::format("All {} devices are", launch.devices) : "It is",
                    format_share(share_of(launch.idle_ns, launch.judged_ns)),
                    launch.judged_ns < finding_.whole_ns - finding_.whole_ns / 100 ? " in steps" : "");
    if (launch.tasks >= kLeastForAverage) {
      evidence += fmt::format(". A task takes {} on average, and {} one every {}",
                              format_duration(launch.task_ns / launch.tasks),
                              launch.devices > 1 ? "together they get" : "it gets",
                              format_duration(launch.judged_ns / launch.tasks));
    } else {
      evidence += ", with only " + format_counted(static_cast<uint64_t>(launch.tasks), "task");
    }
    std::vector<std::string> scopes;
    for (const auto& [name, time_ns] : launch.scopes) {
      scopes.push_back(
          fmt::format("{} ({})", name.empty() ? "outside any scope" : "in " + quoted(name), each(time_ns)));
    }
    if (!scopes.empty()) evidence += ". Meanwhile the host is " + listed(scopes);
    std::string advice =
        launch.in_long_waits
            ? "Most of it comes in waits of over 1 ms, in which the host does other work. Make that work "
              "shorter, move it to another thread or process, or launch ahead of it."
            : fmt::format(
                  "Launch fewer and larger tasks: a larger batch, {}, fused operators and optimizers, or "
                  "captured graphs.",
                  is_pytorch() ? "torch.compile" : "a compiler");
    if (launch.in_long_waits && finding_.steps <= 1)
      advice += " If these are first calls, which load and tune kernels, record later ones.";
    return {fmt::format("The device waits for the host's next launch for {}{}.", cost(), where()),
            evidence + '.' + naming("The largest part is in"), advice, command("ops", "--sort self")};
  }

  FindingText operator()(const IdleDevice& idle) const {
    const bool is_held_up = idle.delayed_ns >= idle.unknown_ns;
    return {
        fmt::format("The device is idle for {}{}, and the trace does not show the host to be the cause.",
                    cost(), where()),
        is_held_up
            ? fmt::format("For {}, the next task had been launched and had not begun.", each(idle.delayed_ns))
            : fmt::format("For {}, the next task has no launch in the trace.", each(idle.unknown_ns)),
        is_held_up ? "Look for waits on events or on other ranks, for another process on the device, and for "
                     "tasks that the profiler missed."
                   : "Record the host's calls together with the device's tasks, to see what it waits for.",
        command("report")};
  }

  FindingText operator()(const HostSync& sync) const {
    std::vector<std::string> places;
    for (const auto& [name, figures] : sync.places) {
      if (places.size() < 3 && figures.calls > 0)
        places.push_back(fmt::format("{} ({}, {} in all)", quoted(name),
                                     format_counted(static_cast<uint64_t>(figures.calls), "call"),
                                     format_duration(figures.blocked_ns)));
    }
    return {fmt::format("Synchronisations empty the device's queue, and leave it idle for {}{}.{}", cost(),
                        where(), naming("The host waits most in")),
            places.empty()
                ? ""
                : fmt::format("The host waits in {}, and then has no work queued.", listed(places)),
            "Keep values on the device: call .item(), .cpu() or print once in many steps, copy with "
            "non_blocking=True from pinned memory, and avoid shapes that depend on data.",
            command("ops", "--sort total")};
  }

  FindingText operator()(const ExposedCommunication& talk) const {
    std::string evidence =
        talk.most.first.empty() ? "" : fmt::format("The largest part is {}.", quoted(talk.most.first));
    if (talk.all_ns > 0)
      evidence += fmt::format(" Compute hides {} of all communication.",
                              format_share(1 - share_of(finding_.cost_ns, talk.all_ns)));
    evidence += naming("The host waits most in");
    const bool is_waiting = talk.waiting_share > 0.5;
    if (is_waiting)
      evidence +=
          fmt::format(" Of its time in collectives, {} is waiting for other ranks, most often for rank {}.",
                      format_share(talk.waiting_share), talk.most_often_last);
    return {fmt::format("Communication that no compute hides takes {}{}.", cost(), where()), evidence,
            is_waiting
                ? "A faster network will not help. Even out the ranks' work, and cure the other findings of "
                  "those that come late."
                : fmt::format("Overlap it with compute (smaller gradient buckets, prefetching{}), send less "
                              "(bf16, gradient accumulation), or give each rank more work.{}",
                              is_pytorch() ? ", async_op=True" : "",
                              talk.waiting_share > 0 ? "" : " Part of it may be waiting for other ranks."),
            summary_.ranks.size() > 1 ? fmt::format("opscope ranks {}", trace_) : command("steps")};
  }

  FindingText operator()(const RanksResult::Straggler& late) const {
    constexpr std::string_view kAdvice[kPartCount] = {
        "Check that it has no extra work, and that its device or cores are not throttled or shared.",
        "Check its network.",
        "Check its link to its device, and which memory node it runs on.",
        "Check its driver, and whether another process shares its device.",
        "Check its share of the data, its data workers and its disk.",
        "Look for work that only it does, such as logging, and for other load on its cores.",
        "The time is in no scope. Put scopes around work that only it does, and check its cores' load."};
    return {fmt::format("Rank {} keeps the others waiting for {}.{}", late.rank, cost(),
                        naming("Its extra time is in")),
            fmt::format("It is late in {} of {}{}, with {} more {} time than the typical rank{}.{}",
                        late.late_steps, format_counted(late.steps, late.has_steps ? "step" : "equal share"),
                        spell_text(late), format_duration(late.excess_ns), kPartNames[index_of(late.part)],
                        late.scope.empty() ? "" : ", in " + quoted(late.scope), alike_text(late)),
            finding_.blame && late.part == Part::other
                ? "Share that work among the ranks, or move it to the background."
                : std::string(kAdvice[index_of(late.part)]),
            fmt::format("opscope ranks {}", trace_)};
  }

  FindingText operator()(const SlowStep& slow) const {
    const auto more_ns = [&](size_t part) {
      return slow.slowest.parts_ns[part] - slow.typical.parts_ns[part];
    };
    size_t part = 0;
    for (size_t other = 1; other < kPartCount; ++other) part = more_ns(other) > more_ns(part) ? other : part;
    std::vector<std::string> differences;
    for (const auto& [key, own, typical] : slow.differences) {
      differences.push_back(fmt::format(
          "{} takes {} {}", work_text(key), format_duration(own.time_ns),
          typical.count == 0 && typical.time_ns == 0 ? "and is not in the typical step"
          : own.count != typical.count               ? fmt::format("in {}, against {} in {}",
                                                                   format_counted(static_cast<uint64_t>(own.count), "call"),
                                                                   format_duration(typical.time_ns), typical.count)
                                                     : "against " + format_duration(typical.time_ns)));
    }
    const auto culprit = static_cast<Part>(part);
    return {
        fmt::format(
            "Step {}{} takes {}{}, where a typical one takes {}.{}{}{}", slow.slowest.index,
            summary_.ranks.size() > 1 ? fmt::format(" of rank {}", slow.slowest.rank) : "",
            format_duration(slow.slowest.duration_ns),
            slow.counts_time_before ? " from the end of the step before" : "",
            format_duration(slow.typical.duration_ns),
            slow.count > 1 ? fmt::format(" In all, {} slow steps cost {}, {} of the time.", slow.count,
                                         format_duration(finding_.cost_ns), share())
                           : "",
            finding_.every_steps ? fmt::format(" One comes every {} steps.", *finding_.every_steps) : "",
            slow.had_no_core ? " Its thread was ready to run, and had no core."
                             : naming("The extra time is in")),
        fmt::format("Its `{1}` time is {0} longer than that of step {2}, a typical one{3}{4}.",
                    format_duration(more_ns(part)), kPartNames[part], slow.typical.index,
                    differences.empty() ? "" : ": ", fmt::join(differences, "; ")),
        culprit == Part::data
            ? "If an epoch begins there, set persistent_workers=True; else look at that batch and its disk."
        : culprit == Part::communication
            ? "Another rank or the network held it up; compare the ranks in that step."
        : culprit == Part::other && !finding_.blame
            ? "The time is in no scope. Put opscope.scope around logging, checkpoints "
              "and evaluation, and look for other load on the machine."
            : "Do that work less often or in the background. If the same work only took "
              "longer, look for other load on the machine, or a larger batch.",
        command(finding_.blame ? "lines" : "ops",
                slow.counts_time_before
                    ? "--own"
                    : fmt::format("--steps {}:{}{}", slow.slowest.index, slow.slowest.index + 1,
                                  finding_.blame ? " --own" : ""))};
  }

  FindingText operator()(const Recompilation& again) const {
    std::vector<std::string> steps;
    for (const int64_t index : again.first_steps) steps.push_back(std::to_string(index));
    if (again.count > steps.size()) steps.push_back(fmt::format("{} more", again.count - steps.size()));
    return {fmt::format("Compiling after the first step takes {}, {} of the time{}.{}",
                        format_duration(finding_.cost_ns), share(), where(), naming("Most is for")),
            fmt::format("It happens in step{} {}.{}", again.count > 1 ? "s" : "", listed(steps),
                        again.guard.empty()
                            ? ""
                            : fmt::format(" A guard of {} failed: {}.", quoted(again.function), again.guard)),
            "Shapes or Python values that change make a compiler start again. Pad inputs to a few sizes, or "
            "mark the dimension dynamic. TORCH_LOGS=recompiles or JAX_LOG_COMPILES=1 prints the reason.",
            command("ops",
                    fmt::format("--by shape --steps {}:{}", again.first_steps[0], again.first_steps[0] + 1))};
  }

  FindingText operator()(const SlowCopies& copies) const {
    std::string evidence =
        fmt::format("The largest part is {}: {}", quoted(copies.name), format_counted(copies.count, "task"));
    if (copies.bytes && copies.bytes_per_second) {
      evidence += fmt::format(", {} at {}/s", format_bytes(static_cast<double>(*copies.bytes)),
                              format_bytes(*copies.bytes_per_second));
    }
    const bool are_small = copies.bytes && *copies.bytes / static_cast<int64_t>(copies.count) < (64 << 10);
    return {
        fmt::format("Copies that no compute hides take {}{}.", cost(), where()),
        evidence + '.' + naming("The host copies most in"),
        are_small ? "The copies are small, so each costs mostly its start. Gather them into one."
        : copies.is_pageable
            ? "Pageable memory is slow to copy. Pin it (pin_memory=True), and copy with non_blocking=True."
            : "Copy on a second stream while the last batch computes, from pinned memory, or copy fewer "
              "bytes.",
        command("tasks")};
  }

  FindingText operator()(const MemoryGrowth& growth) const {
    if (growth.is_resident) {
      FindingText text = describe_code(growth, context());
      text.command = fmt::format("opscope export {} --to csv --table usage -o -", trace_);
      return text;
    }
    std::string evidence =
        fmt::format("It holds {} after the last step.", format_bytes(static_cast<double>(growth.end_bytes)));
    if (growth.grower) {
      const auto& [layer, scope, op, is_backward, source] = growth.grower->place;
      if (const std::string within = layer + scope; !op.empty() || !within.empty()) {
        evidence +=
            fmt::format(" {} a step is allocated{}{} and never freed.",
                        format_bytes(static_cast<double>(growth.grower->bytes_per_step)),
                        op.empty() ? "" : " by " + quoted(op), within.empty() ? "" : " in " + quoted(within));
      }
    }
    return {
        fmt::format("Memory on {} grows by {} a step{}.",
                    growth.device == Allocation::kHost ? "the host" : fmt::format("device {}", growth.device),
                    format_bytes(static_cast<double>(growth.bytes_per_step)), where()),
        evidence,
        "Look for tensors that are kept from step to step, as in a list or a running sum; keep .item() or "
        ".detach() of them.",
        command("memory")};
  }

  FindingText operator()(const DataLoss& loss) const {
    const Quality& quality = loss.quality;
    const uint64_t lost = quality.dropped() + quality.skipped();
    std::vector<std::string> causes;
    for (const Quality::Loss& each : quality.losses)
      causes.push_back(fmt::format("{} ({})", each.cause, format_count(static_cast<int64_t>(each.count))));
    const bool is_pool_full =
        std::ranges::find(quality.losses, "pool-full", &Quality::Loss::cause) != quality.losses.end();
    const auto has = [&](std::string_view cause) {
      return std::ranges::count(quality.losses, cause, &Quality::Loss::cause) > 0;
    };
    // These count processes, whose events nobody could count.
    if (has("unrecorded-process") || has("lost-pool")) {
      return {"The trace lacks events of some processes, so counts and sums may be too low.",
              fmt::format("By cause: {}.", listed(causes)),
              has("lost-pool") ? "Keep a killed job's .pool files whole, and copy them with its trace."
                               : "The trace's notes say why a process could not record.",
              fmt::format("opscope summary {} --format json", trace_)};
    }
    return {
        lost > 0 ? fmt::format("The trace lacks {} of {}, so counts and sums may be too low.",
                               format_counted(lost, "event"),
                               format_count(static_cast<int64_t>(quality.events + lost)))
                 : "Part of the trace could not be read, so counts and sums may be too low.",
        !causes.empty()         ? fmt::format("By cause: {}.", listed(causes))
        : quality.notes.empty() ? ""
                                : quality.notes.back() + '.',
        is_pool_full ? "Record with a larger --pool-size, with fewer --kinds, or with --on-full wait."
        : std::ranges::count(quality.losses, "lost-task", &Quality::Loss::cause) > 0
            ? "The profiler lost kernels, as it does when its buffers are full. Profile fewer steps."
        : quality.dropped() > 0
            ? "The manual's page on recording says what each cause means."
            : "If a file was cut or damaged, copy it again. Otherwise its profiler wrote those events so.",
        fmt::format("opscope summary {} --format json", trace_)};
  }

  FindingText operator()(const HostCode& code) const { return with_lines(describe_code(code, context())); }
  FindingText operator()(const HostWait& wait) const { return with_lines(describe_code(wait, context())); }
  FindingText operator()(const StepDrift& drift) const { return with_lines(describe_code(drift, context())); }
  FindingText operator()(const CpuStarved& lack) const { return with_lines(describe_code(lack, context())); }

  FindingText operator()(const Unfused& runs) const {
    std::vector<std::string> names;
    names.reserve(runs.operators.size());
    for (const std::string& name : runs.operators) names.push_back(quoted(name));
    std::string evidence = fmt::format("{} in {} take {}, and each reads and writes whole tensors.",
                                       format_counted(runs.kernels, "kernel"),
                                       format_counted(runs.runs, "run"), each(runs.time_ns));
    if (!names.empty()) evidence += fmt::format(" Most come from {}.", listed(names));
    if (finding_.blame && finding_.blame->callee)
      evidence += fmt::format(" Under that line, {} launches most.", frame_text(*finding_.blame->callee));
    return {fmt::format("Fusing runs of small kernels would save about {}{}.{}", cost(), where(),
                        naming("Most is in")),
            evidence, "Use torch.compile, or fused operators for norms, activations and the optimizer.",
            command("roofline")};
  }

  FindingText operator()(const SlowProducts& slow) const {
    using Cause = SlowProducts::Cause;
    const SlowProducts::Product& worst = slow.products.front();
    const std::string evidence = fmt::format(
        "{} of {} runs at {}FLOP/s, where the device's peak is {}FLOP/s{}.", quoted(worst.name),
        shorten(worst.shape, 80), format_flops(worst.flops_per_second), format_flops(worst.peak),
        worst.cause == Cause::full_precision
            ? fmt::format(" in {}: it computes in full float32", slow.has_tf32 ? "TF32" : "float16")
        : worst.cause == Cause::misaligned ? ": its rows are no multiple of 16 bytes"
                                           : "");
    return {fmt::format("Matrix products far below the device's peak lose about {}{}.", cost(), where()),
            evidence,
            worst.cause == Cause::misaligned ? "Pad its sizes, such as a vocabulary's, to a multiple of 64."
            : worst.cause == Cause::unknown  ? "Check that its inputs are contiguous, and that nothing else "
                                               "uses the device; or let torch.compile tune it."
            : slow.has_tf32 ? "Use torch.autocast, or torch.set_float32_matmul_precision('high')."
                            : "Use torch.autocast with float16.",
            command("roofline")};
  }

  FindingText operator()(const SlowRequests& slow) const {
    FindingText text = describe_requests(slow);
    text.command = command("requests");
    return text;
  }

 private:
  CodeContext context() const { return {finding_, where()}; }

  FindingText with_lines(FindingText text) const {
    text.command = finding_.blame ? command("lines", "--own") : command("steps");
    return text;
  }

  // A sentence that names the finding's source, or nothing.
  std::string naming(std::string_view lead) const {
    return finding_.blame ? fmt::format(" {} {}.", lead, blame_text(*finding_.blame)) : "";
  }

  // Our own recordings are PyTorch's as a rule.
  bool is_pytorch() const {
    return summary_.producer == "opscope" || to_lower(summary_.producer).find("torch") != std::string::npos;
  }

  std::string share() const { return format_share(share_of(finding_.cost_ns, finding_.whole_ns)); }

  std::string each(int64_t time_ns) const {
    return finding_.steps > 1 ? format_duration(time_ns / static_cast<int64_t>(finding_.steps)) + " a step"
                              : format_duration(time_ns);
  }

  std::string cost() const {
    return fmt::format("{} of the {} ({})", share(), finding_.steps == 1 ? "step" : "time",
                       each(finding_.cost_ns));
  }

  std::string where() const {
    if (summary_.ranks.size() < 2) return "";
    return fmt::format(
        " on rank {}{}", finding_.rank.value_or(0),
        finding_.ranks > 1 ? fmt::format(", the worst of {} that have this", finding_.ranks) : "");
  }

  std::string command(std::string_view verb, std::string_view flags = {}) const {
    const std::string rank =
        summary_.ranks.size() > 1 ? fmt::format(" --rank {}", finding_.rank.value_or(0)) : "";
    const auto& since = finding_.since;
    const std::string steps = !since ? ""
                              : since->step
                                  ? fmt::format(" --steps {}:", *since->step)
                                  : fmt::format(" --time {}us:", (since->time_ns - summary_.start_ns) / 1000);
    return fmt::format("opscope {} {}{}{}{}{}", verb, trace_, rank, steps, flags.empty() ? "" : " ", flags);
  }

  const Finding& finding_;
  const Summary& summary_;
  std::string_view trace_;
};

double mean_step_ns(const Finding& finding) {
  return static_cast<double>(finding.whole_ns) / static_cast<double>(std::max<uint64_t>(finding.steps, 1));
}

// The `slow-step` whose stalls it leaves out, if any. Their shares then do not add up.
const Finding* stalls_left_out(const Finding& finding, const Summary& summary) {
  const auto slow = std::ranges::find(summary.findings, "slow-step", &Finding::id);
  return (finding.id() == "host-code" || finding.id() == "host-wait") && slow != summary.findings.end() &&
                 slow->among == finding.among && mean_step_ns(finding) < 0.9 * mean_step_ns(*slow)
             ? &*slow
             : nullptr;
}

// A sentence that follows the advice, or nothing.
std::string gain_text(const Finding& finding, const Finding* stalls) {
  if (!finding.gain_ns) return "";
  // The cure may shorten the stalls too.
  const Finding& of =
      stalls != nullptr && *finding.gain_ns > finding.cost_ns / static_cast<int64_t>(finding.steps) * 5 / 4
          ? *stalls
          : finding;
  const double share = share_of(*finding.gain_ns, of.whole_ns / static_cast<int64_t>(of.steps));
  if (share < 0.005)
    return "By a replay, curing this alone gains next to nothing, as something else then limits the step.";
  return fmt::format("By a replay, a full cure saves {} a step ({}).", format_duration(*finding.gain_ns),
                     format_share(std::min(share, 1.0)));
}

}  // namespace

std::string quoted(std::string_view name) {
  return name.empty() ? "` `" : fmt::format("`{}`", shorten(name, 72));
}

std::string work_text(const StepProfile::Key& key) {
  const auto& [category, name, kind] = key;
  if (category == Category::layer)
    return fmt::format("the layer {}{}", quoted(name), kind == "device" ? " on the device" : "");
  if (category == Category::function) return fmt::format("the function {} ({})", quoted(name), kind);
  if (category == Category::part) return fmt::format("{} time", name);
  return (category == Category::task ? "the task " : "") + quoted(name);
}

FindingText describe(const Finding& finding, const Summary& summary, std::string_view trace) {
  FindingText text = std::visit(Wording(finding, summary, trace), finding.evidence);
  if (finding.among == Finding::Among::opening) {
    text.message = fmt::format("Only early in the run, in the {} that had their operators recorded: {}",
                               format_counted(finding.steps, "step"), text.message);
  }
  if (finding.among == Finding::Among::few_detailed) {
    text.message = fmt::format("In the {} that had their operators recorded: {}",
                               format_counted(finding.steps, "step"), text.message);
  }
  if (finding.among == Finding::Among::slowest) text.message = "In the slowest steps alone: " + text.message;
  const Finding* const stalls = stalls_left_out(finding, summary);
  if (stalls != nullptr) text.evidence += " Its shares leave out the slow steps.";
  if (finding.stands_for >= 1.5) {
    text.evidence +=
        fmt::format(" The run is long, so one step in {:.0f} was judged, in stretches from all over it.",
                    finding.stands_for);
  }
  text.gain = gain_text(finding, stalls);
  return text;
}

}  // namespace opscope
