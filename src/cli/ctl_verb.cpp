#include <fmt/chrono.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "base/error.hpp"
#include "base/kind.hpp"
#include "base/text.hpp"
#include "cli/verb.hpp"
#include "format/control_file.hpp"
#include "format/directory.hpp"
#include "format/file_names.hpp"
#include "format/heartbeat.hpp"
#include "format/known_names.hpp"
#include "format/snapshot.hpp"
#include "import/live_trace.hpp"
#include "model/rank_list.hpp"
#include "report/terminal.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

// No word of a command line can be this. An empty one is most likely a variable that was never set.
constexpr std::string_view kNotGiven("\0", 1);

struct CtlArguments {
  std::string directory;
  format::ControlRequest request{"", std::string(kNotGiven), std::string(kNotGiven), std::string(kNotGiven)};
  std::string destination;
};

struct Addressee {
  int32_t rank;
  std::string stem;
};

// The processes that the request is for: those that run, and of a rank that has none, those that are silent.
std::vector<Addressee> find_addressees(const std::string& directory, const format::ControlRequest& request) {
  using State = Process::State;
  const Trace trace = LiveTrace({directory}).read();
  const std::vector<std::string> heartbeats = format::list_paths(directory, format::kHeartbeatSuffix);
  const auto runs = [](const Process& process) {
    return process.state == State::running || process.state == State::frozen;
  };
  std::vector<Addressee> found;
  bool any_runs = false;
  for (const Tables& tables : trace.ranks) {
    const bool rank_runs = std::ranges::any_of(tables.processes, runs);
    for (const Process& process : tables.processes) {
      if (rank_runs ? !runs(process) : process.state != State::silent) continue;
      any_runs = true;
      // A process id may have been used before.
      const std::string prefix = fmt::format("{}-{}-", tables.strings[process.host], process.pid);
      const auto newest = std::find_if(heartbeats.rbegin(), heartbeats.rend(), [&](const std::string& path) {
        return std::filesystem::path(path).filename().native().starts_with(prefix);
      });
      if (request.is_for(*tables.rank) && newest != heartbeats.rend())
        found.push_back({*tables.rank, format::parse_file_name(*newest)->stem});
    }
  }
  if (request.verb == "snapshot") return found;
  if (!any_runs)
    throw Error(directory + ": no process is recording there; `opscope status` shows how they ended");
  if (found.empty()) throw Error(concat(directory, ": no running process has --rank ", request.ranks));
  return found;
}

// A runtime's own kinds, and the devices, are known only from what the processes have recorded.
void refuse_unknown_names(const format::ControlRequest& request, const std::vector<Addressee>& addressees) {
  const std::vector<std::string_view> kinds =
      request.kinds.empty() ? std::vector<std::string_view>() : registered_kinds_in(request.kinds);
  Settings lists;
  lists.set("devices", request.devices.empty() || request.devices == "all" ? "none" : request.devices);
  const std::bitset<kDeviceLimit> devices = lists.devices();
  if (kinds.empty() && devices.none()) return;
  format::KnownNames known;
  for (const Addressee& process : addressees)
    format::add_known_names(concat(process.stem, format::kTraceSuffix), known);
  for (const std::string_view kind : kinds) {
    if (known.kinds.contains(kind)) continue;
    std::vector<std::string_view> names(kKindNames.begin(), kKindNames.end());
    names.insert(names.end(), known.kinds.begin(), known.kinds.end());
    throw Error(
        fmt::format("--kinds: the job has no kind '{}'; give some of {}", kind, fmt::join(names, " ")));
  }
  std::vector<size_t> opened;
  for (size_t device = 0; device < kDeviceLimit; ++device) {
    if (known.devices[device]) opened.push_back(device);
  }
  for (size_t device = 0; device < kDeviceLimit; ++device) {
    if (!devices[device] || known.devices[device]) continue;
    throw Error(fmt::format("--devices: no process that is asked has opened device {}; give all{}{}", device,
                            opened.empty() ? "" : ", or some of ", fmt::join(opened, ",")));
  }
}

// Gives the ranks of those that have not answered. One that has ended meanwhile needs no answer.
std::vector<int32_t> await_answers(std::vector<Addressee> waiting, uint64_t control_bytes) {
  for (int round = 0; round < 250 && !waiting.empty(); ++round, usleep(20'000)) {
    std::erase_if(waiting, [&](const Addressee& process) {
      const std::optional<format::Heartbeat> beat = format::read_heartbeat(process.stem);
      return beat ? beat->control_bytes >= control_bytes
                  : access(concat(process.stem, format::kHeartbeatSuffix).c_str(), F_OK) != 0;
    });
  }
  std::vector<int32_t> ranks;
  for (const Addressee& process : waiting) {
    if (ranks.empty() || ranks.back() != process.rank) ranks.push_back(process.rank);
  }
  return ranks;
}

void check_words(CtlArguments& arguments) {
  format::ControlRequest& request = arguments.request;
  for (const auto& [flag, list] :
       {std::pair("--kinds", &request.kinds), {"--devices", &request.devices}, {"--rank", &request.ranks}}) {
    if (trim(*list).empty()) throw Error(concat(flag, ": the list is empty; leave the flag out to mean all"));
    if (*list == kNotGiven) list->clear();
  }
  request.check();
  if (request.verb == "snapshot" && !(request.kinds + request.devices + request.ranks).empty()) {
    throw Error("a snapshot is of the whole trace; choose its ranks when you read it");
  }
  if (request.verb != "snapshot" && !arguments.destination.empty()) throw Error("-o is for a snapshot");
  if (!format::await_job(arguments.directory)) {
    throw Error(concat(arguments.directory, ": ",
                       errno == EACCES ? "it is another user's" : "no job has recorded there",
                       "; give the directory of `opscope run -o`"));
  }
}

int control(CtlArguments& arguments) {
  check_words(arguments);
  const std::string& directory = arguments.directory;
  const format::ControlRequest& request = arguments.request;
  const bool is_snapshot = request.verb == "snapshot";
  const std::filesystem::path plain =
      (std::filesystem::path(directory).lexically_normal() / "").parent_path();
  if (is_snapshot && arguments.destination.empty()) {
    arguments.destination = fmt::format("{}-snapshot-{:%Y%m%d-%H%M%S}",
                                        (plain == "." ? std::filesystem::current_path() : plain).string(),
                                        fmt::localtime(std::time(nullptr)));
  }
  if (format::list_trace_files(directory).empty()) {
    if (is_snapshot) throw Error(directory + ": nothing has been recorded there yet");
    format::append_request(directory, request);
    std::puts("No process has begun to record yet. Each will obey when it does.");
    return 0;
  }
  const std::vector<Addressee> addressees = find_addressees(directory, request);
  refuse_unknown_names(request, addressees);
  const std::vector<int32_t> silent =
      addressees.empty() ? std::vector<int32_t>()
                         : await_answers(addressees, format::append_request(directory, request));
  if (is_snapshot) {
    const uint64_t bytes = format::copy_snapshot(directory, arguments.destination);
    std::printf("%s: a snapshot of %s\n", printable(arguments.destination).c_str(),
                format_bytes(static_cast<double>(bytes)).c_str());
  } else if (silent.empty()) {
    std::printf("%s in %zu process%s.\n", request.verb == "start" ? "Started" : "Stopped", addressees.size(),
                addressees.size() == 1 ? "" : "es");
  }
  if (silent.empty()) return 0;
  std::fprintf(stderr,
               "opscope: no answer from %s within 5 s; the request stands, and is obeyed if it wakes\n",
               ranks_text(silent).c_str());
  return is_snapshot ? 0 : 2;
}

Action declare_ctl(Flags& flags) {
  const auto arguments = std::make_shared<CtlArguments>();
  flags.word("TRACE", {}, arguments->directory, "The running job's trace directory");
  flags.word("REQUEST", {"start", "stop", "snapshot"}, arguments->request.verb, "What the job is to do");
  flags.text("--kinds", "LIST", arguments->request.kinds,
             "Start or stop only these kinds of scope, as op,module");
  flags.text("--devices", "LIST", arguments->request.devices,
             "Start or stop only these devices, as 0,4-7 or all");
  flags.text("--rank", "LIST", arguments->request.ranks, "Only in these ranks, as 0,4-7");
  flags.text("-o,--output", "DIR", arguments->destination,
             "Where a snapshot goes (default: TRACE-snapshot-DATE-TIME)");
  return [arguments] { return control(*arguments); };
}

}  // namespace

Verb ctl_verb() {
  return {"ctl", "Start or stop a running job's recording, or copy what it holds now",
          "  opscope run --paused -o my-trace -- python train.py &\n"
          "  opscope ctl my-trace start\n"
          "  opscope ctl my-trace stop --kinds op,module --rank 1-7\n"
          "  opscope ctl my-trace snapshot -o before-the-restart",
          declare_ctl};
}

}  // namespace opscope
