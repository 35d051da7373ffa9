#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <memory>

#include "base/process.hpp"
#include "cli/child.hpp"
#include "cli/reading.hpp"
#include "cli/run_plan.hpp"
#include "format/directory.hpp"
#include "format/trace_file.hpp"

namespace opscope {
namespace {

using How = format::EndRecord::How;

struct RunArguments {
  std::vector<std::string> command;
  RunOptions options;
  bool overwrite = false;
  bool quiet = false;
  Reading reading{.top = kSummaryRows};
};

void say(const std::string& message) { std::fprintf(stderr, "opscope: %s\n", printable(message).c_str()); }

format::EndRecord end_of(const ChildEnd& child, int64_t pid) {
  if (pid != child.pid) return {How::unknown};
  return WIFSIGNALED(child.wait_status) ? format::EndRecord{How::signalled, WTERMSIG(child.wait_status)}
                                        : format::EndRecord{How::exited, WEXITSTATUS(child.wait_status)};
}

// The summary holds the trace in memory, and being killed for that would replace the command's exit status.
bool is_too_large_to_summarise(const std::vector<std::string>& files) {
  constexpr uint64_t kBytesAnEvent = 100;
  constexpr uint64_t kMostEvents = 100'000'000;
  uint64_t events = 0;
  for (const std::string& file : files) {
    for (const format::TraceFile::Block& block : format::TraceFile(file).find_blocks())
      events += block.header.contents.events;
  }
  return events > std::min(kMostEvents, available_memory_bytes() / 2 / kBytesAnEvent);
}

void report(const RunArguments& arguments, const RunPlan& plan) {
  const std::vector<std::string> files = format::list_trace_files(plan.settings.output());
  if (files.empty()) {
    say("nothing was recorded: the command uses none of PyTorch, OpenCL and libopscope, or only kinds that "
        "are off "
        "(python -I, -E and -S keep opscope out)");
    return;
  }
  if (arguments.quiet || (plan.shared && launcher_rank().value_or(0) != 0)) return;
  if (is_too_large_to_summarise(files)) {
    say(plan.name +
        ": the trace is too large to summarise here and now; `opscope summary` reads it in about 60 bytes "
        "of memory an event");
    return;
  }
  std::fputc('\n', stderr);
  print_summary(arguments.reading, STDERR_FILENO);
  const std::string hint = fmt::format("More: opscope ops {0}, opscope steps {0}", printable(plan.name));
  std::fprintf(stderr, "\n%s\n", Terminal::behind(STDERR_FILENO).paint(Ink::dim, hint).c_str());
}

int run(RunArguments& arguments) {
  // Before anything is made or replaced.
  check_command(arguments.command.front());
  const RunPlan plan = plan_run(arguments.options);
  const std::string output = plan.settings.output();
  arguments.reading.paths = {plan.name};
  format::claim_directory(output, plan.settings.job_id(), arguments.overwrite);
  if (arguments.overwrite && !launcher_rank() && !format::list_trace_files(output).empty()) {
    say(plan.name + ": adding to the trace there, as it is of the same job, " + plan.settings.job_id());
  }
  const std::string pools = format::choose_pool_directory(output, plan.settings.pool_dir());
  export_environment(plan.settings);
  const auto tidy = [&] {
    // Another rank may be about to record here.
    if (plan.shared && launcher_rank()) return;
    format::release_empty_directory(output);
    if (!plan.existed) rmdir(output.c_str());
  };

  ChildEnd child;
  try {
    child = run_child(arguments.command, [&](int64_t child_pid) {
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
    // Workers that die with their parent need a moment to do it.
    for (int round = 0;
         format::fold_dead_pools(output, pools, [&](int64_t pid) { return end_of(child, pid); }) > 0 &&
         round < 25;
         ++round) {
      usleep(20'000);
    }
    report(arguments, plan);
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
  auto& settings = arguments->options.by_key;
  flags.text("-o,--output", "DIR", settings["output"], "The trace's directory (default: opscope-DATE-TIME)");
  flags.flag("--overwrite", arguments->overwrite, "Replace the trace of another job that is in DIR");
  flags.flag("-q,--quiet", arguments->quiet, "Print no summary");
  flags.text("--job-id", "ID", settings["job_id"], "Runs with one job id share a directory");
  flags.text("--preset", "host|device|both|off", settings["preset"],
             "Record scopes, device tasks or both (default: both)");
  flags.text("--kinds", "LIST", settings["kinds"],
             "The kinds of scope to record, as user,data or -op (default: all)");
  flags.text("--devices", "LIST", settings["devices"],
             "The devices to record, as 0,4-7 or none (default: all)");
  flags.text("--backends", "PATH[:PATH]", settings["backends"], "Shared objects that hold device back ends");
  flags.text("--opencl", "on|off", settings["opencl"], "Record OpenCL through its loader (default: on)");
  flags.text("--nvtx", "on|off", settings["nvtx"], "Show scopes to Nsight too (default: off)");
  flags.text("--forward-point", "NODE", settings["forward_point"],
             "The node with which a step's forward pass starts");
  flags.text("--backward-point", "NODE", settings["backward_point"],
             "The node with which its backward pass ends");
  flags.text("--options", "JSON|FILE", arguments->options.json,
             "Any options, as a JSON object; flags win over it");
  flags.text("--pool-size", "SIZE", settings["pool_size"],
             "Each process's buffer for events (default: 16MB)");
  flags.text("--on-full", "drop|wait", settings["on_full"],
             "When that is full: drop and count, or block (default: drop)");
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
