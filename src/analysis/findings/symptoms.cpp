// Gathers from one piece what the findings need.

#include "analysis/findings/findings.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

bool stays_on_its_device(std::string_view task_name) {
  const std::string name = to_lower(task_name);
  return std::ranges::any_of(std::array{"memset", "mem_set", "fill", "dtod", "d2d", "device_to_device",
                                        "device -> device", "copybuffer", "dma_request", "copy-", "copy."},
                             [&](const char* word) { return name.find(word) != std::string::npos; });
}

uint64_t tasks_lost_unseen(const Quality& quality) {
  uint64_t count = 0;
  for (const Quality::Loss& loss : quality.losses)
    count += loss.cause == "lost-by-backend" || loss.cause == "untimed-task" || loss.cause == "device-lost"
                 ? loss.count
                 : 0;
  return count;
}

}  // namespace

void Symptoms::merge(Symptoms later) {
  choice = later.choice;
  duration_ns = later.duration_ns;
  recording_ns = later.recording_ns;
  lost_tasks = later.lost_tasks;
  devices.merge(std::move(later.devices));
  stalls.merge(later.stalls);
  memory.merge(std::move(later.memory));
  stacks.merge(std::move(later.stacks));
  kernels.merge(std::move(later.kernels));
  for (const auto& [name, more] : later.copies) {
    copies[name].count += more.count;
    for (const auto field : {&Copies::time_ns, &Copies::bytes, &Copies::timed_ns})
      accumulate(copies[name].*field, more.*field);
  }
}

Symptoms symptoms_of(const Tables& tables, const Tables& rank, std::span<const Interval> step_bounds,
                     const TasksResult& tasks) {
  const StepChoice choice = choose_steps(rank);
  IdleTimes idle(tables);
  Symptoms symptoms{choice,
                    rank.end_ns - rank.start_ns,
                    rank.quality.detail.cost_of_step_ns(),
                    tasks_lost_unseen(rank.quality),
                    analyse_devices(tables, idle),
                    analyse_stalls(tables, step_bounds, choice, idle),
                    analyse_memory(tables)};
  symptoms.stacks = stack_symptoms_of(tables, rank);
  symptoms.kernels = kernel_symptoms_of(tables, rank);
  for (const auto& [key, totals] : tasks.rows) {
    const std::string& name = std::get<0>(key);
    if (std::get<TaskClass>(key) == TaskClass::memory && !stays_on_its_device(name))
      symptoms.copies[name] = {totals.durations.count(), totals.total_ns, totals.timed_bytes,
                               totals.timed_ns};
  }
  return symptoms;
}

}  // namespace opscope
