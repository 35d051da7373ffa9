#include "views/status/stacks_status.hpp"

#include <fmt/format.h>

#include <set>

#include "base/text.hpp"
#include "model/rank_list.hpp"
#include "report/source_text.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

constexpr std::string_view kStateTexts[kThreadStateNames.size()] = {"running",
                                                                    "running native code",
                                                                    "waiting for the GIL",
                                                                    "asleep",
                                                                    "waiting for a lock",
                                                                    "waiting for a file or pipe",
                                                                    "waiting for a socket or pipe",
                                                                    "waiting for a child process",
                                                                    "waiting"};

struct SharedStack {
  const ProcessStatus* process;  // these two are of the first thread that has it
  const ProcessStatus::Thread* thread;
  std::set<int32_t> ranks;
  size_t threads = 0;
  bool is_first_thread = false;
};

bool is_own_frame(const Source& frame) { return owner_of(frame.file, frame.function) == CodeOwner::own; }

// The first threads of main processes come first, and of those the culprits' and then the rarest.
std::vector<SharedStack> shared_stacks_of(const StatusResult& status) {
  std::map<std::tuple<Process::Role, bool, std::vector<std::string>>, SharedStack> by_frames;
  SharedStack* last = nullptr;  // most ranks are where the one before is
  for (const ProcessStatus& process : status.processes) {
    for (const ProcessStatus::Thread& thread : process.threads) {
      if (thread.stack.empty()) continue;
      const bool is_first = thread.tid == process.process.pid;
      if (last != nullptr && last->thread->stack == thread.stack && last->is_first_thread == is_first &&
          last->process->process.role == process.process.role) {
        last->ranks.insert(process.rank);
        ++last->threads;
        continue;
      }
      // Hosts may have their files in different places.
      std::vector<std::string> frames;
      std::ranges::transform(thread.stack, std::back_inserter(frames), frame_text);
      SharedStack& shared = by_frames
                                .try_emplace({process.process.role, is_first, std::move(frames)},
                                             SharedStack{&process, &thread, {}, 0, is_first})
                                .first->second;
      shared.ranks.insert(process.rank);
      ++shared.threads;
      last = &shared;
    }
  }
  std::vector<SharedStack> all;
  all.reserve(by_frames.size());
  for (auto& entry : by_frames) all.push_back(std::move(entry.second));
  std::ranges::stable_sort(all, {}, [&](const SharedStack& shared) {
    const bool has_culprit =
        std::ranges::any_of(status.culprit_ranks, [&](int32_t rank) { return shared.ranks.contains(rank); });
    return std::tuple(shared.process->process.role, !shared.is_first_thread, !has_culprit,
                      shared.ranks.size(), *shared.ranks.begin());
  });
  return all;
}

std::string holders_text(const SharedStack& shared) {
  const Process::Role role = shared.process->process.role;
  const std::string ranks = ranks_text(std::vector(shared.ranks.begin(), shared.ranks.end()));
  std::string text = role == Process::Role::launcher ? "launcher"
                     : role == Process::Role::helper ? "helper of " + ranks
                                                     : ranks;
  if (shared.threads > shared.ranks.size()) return text + fmt::format(", {} threads", shared.threads);
  if (shared.is_first_thread) return text;
  return text + (shared.threads > 1 ? ", another thread" : fmt::format(", thread {}", shared.thread->tid));
}

// Own code, the frames next to it and the innermost. A run of others is counted.
std::string frames_text(const std::vector<Source>& stack, bool shows_all, const Terminal& terminal,
                        SourceLines& texts) {
  constexpr size_t kInnermost = 3, kMostOuter = 24;
  std::string text;
  size_t hidden = 0, shown = 0;
  for (size_t at = 0; at < stack.size(); ++at) {
    const bool is_own = is_own_frame(stack[at]);
    const bool is_telling = (is_own || (at > 0 && is_own_frame(stack[at - 1]))) && shown < kMostOuter;
    if (!shows_all && !is_telling && at + kInnermost < stack.size()) {
      ++hidden;
      continue;
    }
    if (hidden > 0)
      text += terminal.paint(Ink::dim,
                             fmt::format("    … {}", format_counted(std::exchange(hidden, 0), "frame"))) +
              '\n';
    const std::string line = concat(frame_text(stack[at]), "  ", texts.text_of(stack[at]).value_or(""));
    text +=
        "    " +
        terminal.paint(is_own ? Ink::plain : Ink::dim, shorten(printable(trim(line)), terminal.width - 4)) +
        '\n';
    ++shown;
  }
  return text;
}

std::string age_text(const ProcessStatus& process, const ProcessStatus::Thread& thread) {
  return process.are_stacks_old
             ? fmt::format(", when it was last sampled {} before", format_duration(thread.stack_age_ns))
             : "";
}

}  // namespace

std::string whereabouts_text(const ProcessStatus& process, const ProcessStatus::Thread& thread) {
  if (thread.stack.empty()) return "";
  const auto own = std::find_if(thread.stack.rbegin(), thread.stack.rend(), is_own_frame);
  const Source& frame = own != thread.stack.rend() ? *own : thread.stack.back();
  return fmt::format("{} in `{}` ({}){}", kStateTexts[index_of(thread.state)], frame.function,
                     place_text(frame), age_text(process, thread));
}

std::string shared_stacks_text(const StatusResult& status, const Output& output) {
  const Terminal& terminal = output.terminal;
  const std::vector<SharedStack> all = shared_stacks_of(status);
  if (all.empty()) return "";
  std::string text = fmt::format("\n{}  {}\n", terminal.paint(Ink::bold, "Stacks"),
                                 terminal.paint(Ink::dim, "the innermost call last"));
  SourceLines texts;
  size_t shown = 0;
  for (const SharedStack& shared : all) {
    const ProcessStatus::Thread& thread = *shared.thread;
    const bool is_idle = is_waiting(thread.state) && std::ranges::none_of(thread.stack, is_own_frame) &&
                         !(shared.is_first_thread && shared.process->process.role == Process::Role::main);
    if (output.top > 0 && (is_idle || shown == output.top)) continue;
    ++shown;
    text += fmt::format("  {}: {}{}\n", terminal.paint(Ink::bold, holders_text(shared)),
                        kStateTexts[index_of(thread.state)], age_text(*shared.process, thread));
    text += frames_text(thread.stack, output.top == 0, terminal, texts);
  }
  if (shown == all.size()) return text;
  return text +
         terminal.paint(Ink::dim, fmt::format("  … {}; --top 0 shows all",
                                              format_counted(all.size() - shown, "more stack"))) +
         '\n';
}

void put_shared_stacks(JsonAnswer& json, const StatusResult& status) {
  json.begin_array("stacks");
  for (const SharedStack& shared : shared_stacks_of(status)) {
    json.begin_object();
    json.put_list("ranks", shared.ranks);
    json.put("threads", shared.threads);
    put_stack(json, shared.thread->stack);
    json.end();
  }
  json.end();
}

}  // namespace opscope
