#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <memory>

#include "base/process.hpp"
#include "base/whole_file.hpp"
#include "cli/child.hpp"
#include "cli/reading.hpp"
#include "cli/run_claim.hpp"
#include "cli/run_plan.hpp"
#include "cli/run_unreached.hpp"
#include "format/control_file.hpp"
#include "format/directory.hpp"
#include "format/fold.hpp"
#include "format/unrecorded.hpp"
#include "questions/summary/question.hpp"
#include "questions/summary/summary_report.hpp"
#include "views/page/page.hpp"

namespace opscope {
namespace {

using How = format::EndRecord::How;

struct RunArguments {
  std::vector<std::string> command;
  RunOptions options;
  bool overwrite = false;
  bool quiet = false;
  bool paused = false;
  std::string page;
  Reading reading{.top = SummaryQuestion::kAbout.top};
};

void say(const std::string& message) { std::fprintf(stderr, "opscope: %s\n", printable(message).c_str()); }

format::EndRecord end_of(const ChildEnd& child, int64_t pid) {
  if (pid != child.pid) return {How::unknown};
  return WIFSIGNALED(child.wait_status) ? format::EndRecord{How::signalled, WTERMSIG(child.wait_status)}
                                        : format::EndRecord{How::exited, WEXITSTATUS(child.wait_status)};
}

void count_unreached(const std::string& directory, const std::string& message) {
  say(message);
  format::explain_unrecorded(directory, message);
  format::mark_unrecorded(directory);
}

// Rank 0 speaks for all, and is seldom the last to end.
void await_other_ranks(const std::string& directory) {
  for (int round = 0; round < 100 && !format::list_paths(directory, format::kHeartbeatSuffix).empty();
       ++round)
    usleep(100'000);
}

TracePage summary_and_page(const RunArguments& arguments, const Trace& trace) {
  try {
    if (!arguments.page.empty()) return trace_page(trace, arguments.reading.name());
  } catch (const std::bad_alloc&) {
    say(arguments.page + ": the report needs more memory");
  }
  return {.summary = summarise(trace)};
}

void report(const RunArguments& arguments, const RunPlan& plan) {
  const bool has_met_others = plan.id_source == JobIdSource::rendezvous;
  if (plan.is_shared() && !has_met_others && launcher_rank().value_or(0) != 0) return;
  if (plan.is_shared() && (has_met_others || launcher_rank()) &&
      (!arguments.quiet || !arguments.page.empty()))
    await_other_ranks(plan.settings.output());
  if (format::list_trace_files(plan.settings.output()).empty()) {
    const format::UnrecordedProcesses unrecorded = format::find_unrecorded(plan.settings.output());
    say(unrecorded.count > 0
            ? fmt::format("nothing was recorded: {} of the job's processes could not record",
                          unrecorded.count)
            : "nothing was recorded: the command uses none of Python, CUDA, NVTX, OpenCL and libopscope, or "
              "only kinds that are off. If it starts Python through sudo, ssh or a container, put `opscope "
              "run` inside that");
    return;
  }
  if (arguments.quiet && arguments.page.empty()) return;
  const Reading& reading = arguments.reading;
  const Trace trace = reading.load();
  const auto [html, summary] = summary_and_page(arguments, trace);
  if (!arguments.quiet) {
    std::fputc('\n', stderr);
    reading.print(STDERR_FILENO,
                  report_summary(summary, reading.name(), trace.quality, reading.output(STDERR_FILENO)),
                  trace.quality);
  }
  if (!html.empty()) write_whole_file(arguments.page, html);
  if (arguments.quiet) return;
  std::string hint = fmt::format("More: opscope ops {0}, opscope steps {0}", printable(plan.name));
  if (summary.lines.is_sampled) hint += ", opscope lines " + printable(plan.name);
  if (trace.ranks.size() > 1) hint += ", opscope ranks " + printable(plan.name);
  if (plan.settings.is_on("memory")) hint += ", opscope memory " + printable(plan.name);
  if (!html.empty()) hint += "; the report is " + printable(arguments.page);
  std::fprintf(stderr, "\n%s\n", Terminal::behind(STDERR_FILENO).paint(Ink::dim, hint).c_str());
}

int run(RunArguments& arguments) {
  // Before anything is made or replaced.
  check_command(arguments.command.front());
  if (arguments.paused) arguments.options.by_key["paused"] = "on";
  const RunPlan plan = plan_run(arguments.options, arguments.command);
  const std::string output = plan.settings.output();
  arguments.reading.paths = {plan.name};
  // Better now than after the job. Its directory may be the trace's, which is yet to be made.
  if (!arguments.page.empty() && !arguments.page.starts_with(plan.name + "/"))
    const WholeFile can_be_written(arguments.page);
  format::RunMarker marker = claim_for_run(plan, arguments.overwrite);
  if (arguments.overwrite && plan.id_source == JobIdSource::given && plan.member.empty() &&
      !format::list_trace_files(output).empty()) {
    say(plan.name + ": adding to the trace there, as it is of the same job, " + plan.settings.job_id());
  }
  if (launcher_rank().value_or(0) == 0 && format::control_file_bytes(output) > 0)
    say(plan.name + ": earlier `opscope ctl` requests still hold; remove opscope.ctl there to forget them");
  const std::string pools = format::choose_pool_directory(output, plan.settings.pool_dir());
  for (const std::string& directory : format::shared_pool_directories())
    format::clear_orphan_pools(directory);
  export_environment(plan.settings);
  const auto tally = format::UnrecordedTally::for_commands();
  setenv(format::UnrecordedTally::kVariable, tally.name().c_str(), 1);
  UnreachedPythons unreached;
  const auto tidy = [&] {
    marker.remove();
    // Another rank may be about to record here.
    if (plan.is_shared() && launcher_rank()) return;
    format::release_empty_directory(output);
    if (!plan.existed) rmdir(output.c_str());
  };

  ChildEnd child;
  try {
    child = run_child(arguments.command, [&](int64_t child_pid) {
      marker.touch();
      tally.mark_in(output);
      for (const std::string& message : unreached.look(child_pid)) count_unreached(output, message);
      format::fold_dead_pools(output, pools, [&](int64_t pid) {
        return pid == child_pid ? std::nullopt : std::optional(format::EndRecord{How::unknown});
      });
    });
  } catch (const CannotStart&) {
    tidy();
    throw;
  }
  // From here on, nothing may change the exit status.
  std::signal(SIGPIPE, SIG_IGN);
  try {
    tally.mark_in(output);
    // Workers that die with their parent need a moment to do it.
    for (int round = 0;
         format::fold_dead_pools(output, pools, [&](int64_t pid) { return end_of(child, pid); }) > 0 &&
         round < 25;
         ++round) {
      usleep(20'000);
    }
    if (marker.is_gone() && format::list_trace_files(output).empty()) {
      say(plan.name + ": the trace was removed while the job ran");
    } else {
      report(arguments, plan);
    }
  } catch (const std::bad_alloc&) {
    say(plan.name + ": the trace is there, but its summary needs more memory");
  } catch (const std::exception& error) {
    say(error.what());
  }
  tidy();
  return end_like(child);
}

Action declare_run(Flags& flags) {
  const auto arguments = std::make_shared<RunArguments>();
  flags.flag("--overwrite", arguments->overwrite, "Replace the trace of an ended job that is in DIR");
  flags.flag("-q,--quiet", arguments->quiet, "Print no summary");
  flags.text("--report", "FILE", arguments->page, "Write a page of HTML too, as `opscope report` does");
  flags.flag("--paused", arguments->paused, "Begin with recording off, until `opscope ctl DIR start`");
  declare_options(flags, arguments->options);
  arguments->reading.declare_step_scope(flags);
  flags.command("COMMAND", arguments->command, "The program and its arguments");
  return [arguments] {
    try {
      return run(*arguments);
    } catch (const CannotStart& error) {
      say(error.what());
      return error.status;
    }
  };
}

}  // namespace

Verb run_verb() {
  return {"run", "Record a command and its children, then show where the time went",
          "  opscope run -- python train.py --epochs 3\n"
          "  opscope run -o my-trace --overwrite -- torchrun --nproc-per-node 4 train.py",
          declare_run};
}

}  // namespace opscope
