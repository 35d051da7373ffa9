#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <map>
#include <memory>

#include "base/process.hpp"
#include "base/settings.hpp"
#include "cli/child.hpp"
#include "cli/reading.hpp"
#include "format/directory.hpp"

namespace opscope {
namespace {

using How = format::EndRecord::How;

struct RunArguments {
  std::vector<std::string> command;
  std::map<std::string, std::string, std::less<>> settings;  // by key
  bool overwrite = false;
  bool quiet = false;
  Reading reading{.top = kSummaryRows};
};

void say(const std::string& message) { std::fprintf(stderr, "opscope: %s\n", printable(message).c_str()); }

// Flags win over variables. What the flags say becomes the variables that the command's processes read.
Settings settle(RunArguments& arguments) {
  Settings settings;
  for (const std::string_view key : Settings::keys()) {
    std::string& value = arguments.settings[std::string(key)];
    std::string source = "--" + std::string(key);
    std::replace(source.begin(), source.end(), '_', '-');
    if (value.empty()) value = environment((source = Settings::variable(key)).c_str());
    try {
      if (!value.empty()) settings.set(key, value);
    } catch (const Error& error) {
      throw Error(source + ": " + error.what());
    }
  }
  if (settings.job_id.empty()) settings.job_id = launcher_job_id().value_or("");
  std::string& output = arguments.settings["output"];
  if (output.empty()) {
    // The ranks of a job must agree on the name without talking.
    std::string name = !settings.job_id.empty()
                           ? settings.job_id
                           : fmt::format("{:%Y%m%d-%H%M%S}", fmt::localtime(std::time(nullptr)));
    std::replace(name.begin(), name.end(), '/', '_');
    output = "opscope-" + name;
    std::error_code error;
    for (int copy = 2; settings.job_id.empty() && !std::filesystem::create_directory(output, error) && !error;
         ++copy) {
      output = fmt::format("opscope-{}-{}", name, copy);
    }
    settings.set("output", output);
  }
  if (settings.job_id.empty()) settings.job_id = fmt::format("{:016x}", random_id());
  arguments.reading.paths = {output};
  return settings;
}

void export_environment(const RunArguments& arguments, const Settings& settings) {
  const auto put = [](const std::string& name, const std::string& value) {
    if (!value.empty()) setenv(name.c_str(), value.c_str(), 1);
  };
  for (const auto& [key, value] : arguments.settings) put(Settings::variable(key), value);
  put("OPSCOPE_OUTPUT", settings.output);
  put("OPSCOPE_POOL_DIR", settings.pool_dir);
  put("OPSCOPE_JOB_ID", settings.job_id);
  put("OPSCOPE_RUN", "1");
  const std::string_view python_path = environment("PYTHONPATH");
  put("PYTHONPATH",
      fmt::format("{}{}{}", python_hooks_directory(), python_path.empty() ? "" : ":", python_path));
}

format::EndRecord end_of(const ChildEnd& child, int64_t pid) {
  if (pid != child.pid) return {How::unknown};
  return WIFSIGNALED(child.wait_status) ? format::EndRecord{How::signalled, WTERMSIG(child.wait_status)}
                                        : format::EndRecord{How::exited, WEXITSTATUS(child.wait_status)};
}

void report(const RunArguments& arguments, const Settings& settings) {
  if (format::list_trace_files(settings.output).empty()) {
    say("nothing was recorded: the command neither ran PyTorch nor links libopscope (python -I, -E and -S "
        "keep opscope out)");
  } else if (!arguments.quiet && launcher_rank().value_or(0) == 0) {
    std::fputc('\n', stderr);
    print_summary(arguments.reading, STDERR_FILENO);
    const std::string hint =
        fmt::format("More: opscope ops {0}, opscope steps {0}", printable(arguments.reading.title()));
    std::fprintf(stderr, "\n%s\n", Terminal::behind(STDERR_FILENO).paint(Ink::dim, hint).c_str());
  }
}

int run(RunArguments& arguments) {
  const bool was_there = std::filesystem::exists(arguments.settings["output"]);
  const Settings settings = settle(arguments);
  format::claim_directory(settings.output, settings.job_id, arguments.overwrite);
  const std::string pools = format::choose_pool_directory(settings.output, settings.pool_dir);
  export_environment(arguments, settings);
  const auto tidy = [&] {
    // Another rank may be about to record here.
    if (launcher_rank()) return;
    format::release_empty_directory(settings.output);
    if (!was_there) rmdir(settings.output.c_str());
  };

  ChildEnd child;
  try {
    child = run_child(arguments.command, [&](int64_t child_pid) {
      format::fold_dead_pools(settings.output, pools, [&](int64_t pid) {
        return pid == child_pid ? std::nullopt : std::optional(format::EndRecord{How::unknown});
      });
    });
  } catch (const CannotStart& error) {
    say(error.what());
    tidy();
    return error.status;
  }
  // From here on, nothing may change the exit status.
  std::signal(SIGPIPE, SIG_IGN);
  try {
    // Workers that die with their parent need a moment to do it.
    for (int round = 0; format::fold_dead_pools(settings.output, pools,
                                                [&](int64_t pid) { return end_of(child, pid); }) > 0 &&
                        round < 25;
         ++round) {
      usleep(20'000);
    }
    report(arguments, settings);
  } catch (const std::exception& error) {
    say(error.what());
  }
  tidy();
  return end_like(child);
}

Action declare_run(Flags& flags) {
  const auto arguments = std::make_shared<RunArguments>();
  auto& settings = arguments->settings;
  flags.text("-o,--output", "DIR", settings["output"], "The trace's directory (default: opscope-DATE-TIME)");
  flags.flag("--overwrite", arguments->overwrite, "Replace the trace of another job that is in DIR");
  flags.flag("-q,--quiet", arguments->quiet, "Print no summary");
  flags.text("--job-id", "ID", settings["job_id"], "Runs with one job id share a directory");
  flags.text("--kinds", "LIST", settings["kinds"],
             "The kinds of scope to record, as user,data or -op (default: all)");
  flags.text("--pool-size", "SIZE", settings["pool_size"],
             "Each process's buffer for events (default: 16MB)");
  flags.text("--on-full", "drop|wait", settings["on_full"],
             "When that is full: drop and count, or block (default: drop)");
  arguments->reading.declare_step_scope(flags);
  flags.command("COMMAND", arguments->command, "The program and its arguments");
  return [arguments] { return run(*arguments); };
}

}  // namespace

Verb run_verb() {
  return {"run", "Record a command and its children, then show where the time went",
          "  opscope run -- python train.py --epochs 3\n"
          "  opscope run -o my-trace --overwrite -- torchrun --nproc-per-node 4 train.py",
          declare_run};
}

}  // namespace opscope
