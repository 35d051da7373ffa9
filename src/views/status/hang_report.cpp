#include "views/status/hang_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "model/rank_list.hpp"
#include "report/source_text.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

constexpr std::string_view kDifferenceNames[] = {"", "order", "sizes", "types", "operation"};

std::string as_sentence(std::string text) {
  if (text.front() >= 'a' && text.front() <= 'z') text.front() = static_cast<char>(text.front() - 'a' + 'A');
  return text + '.';
}

// Empty without a stack.
std::string line_text(const std::vector<Source>& stack) {
  if (stack.empty()) return "";
  const auto own = std::find_if(stack.rbegin(), stack.rend(), [](const Source& frame) {
    return owner_of(frame.file, frame.function) == CodeOwner::own;
  });
  return place_text(own != stack.rend() ? *own : stack.back());
}

std::string called_at(const std::vector<Source>& stack) {
  return stack.empty() ? "" : " at " + line_text(stack);
}

std::string call_text(const ProcessStatus::Call& call) {
  return fmt::format("{} #{} of group {}", call.name, call.sequence, call.group);
}

std::string group_text(const Verdict& verdict) {
  const bool has_purpose = !verdict.purpose.empty() && verdict.purpose != "undefined";
  return fmt::format("group {}{}", verdict.group, has_purpose ? " (" + verdict.purpose + ")" : "");
}

std::string mismatch_text(const Verdict& verdict) {
  constexpr size_t kMostVariants = 4;
  std::vector<std::string> parts;
  for (const auto& [name, inputs, stack, ranks] : verdict.variants) {
    if (parts.size() == kMostVariants) break;
    parts.push_back(fmt::format("{} called {}{}{}", ranks_text(ranks), name,
                                inputs.empty() ? "" : " on " + inputs, called_at(stack)));
  }
  if (verdict.variants.size() > parts.size()) parts.emplace_back("and others differ again");
  const std::string_view what = verdict.difference == Verdict::Difference::sizes ? "the sizes differ in"
                                : verdict.difference == Verdict::Difference::types
                                    ? "the types differ in"
                                    : "the order of calls differs at";
  return fmt::format(
      "{} collective #{} of {}: {}{}", what, verdict.sequence, group_text(verdict), fmt::join(parts, "; "),
      verdict.absent.empty() ? "" : fmt::format("; {} never entered it", ranks_text(verdict.absent)));
}

std::string what_hung_text(const Verdict& verdict) {
  if (!verdict.variants.empty()) return mismatch_text(verdict);
  const std::string call = fmt::format("{} #{} of {}", verdict.name, verdict.sequence, group_text(verdict));
  const std::string waiting = ranks_text(verdict.waiting), where = called_at(verdict.stack);
  if (verdict.is_transfer) {
    return fmt::format("{} waited{} in {}{}", waiting,
                       verdict.peer ? fmt::format(" for rank {}", *verdict.peer) : "", call, where);
  }
  if (!verdict.absent.empty())
    return fmt::format("{} never entered {}; {} waited there{}", ranks_text(verdict.absent), call, waiting,
                       where);
  if (!verdict.finished.empty()) {
    return fmt::format("{} never finished {}{}, although {} did. Suspect the device or the link of {}",
                       waiting, call, where, ranks_text(verdict.finished), waiting);
  }
  if (!verdict.behind.empty())
    return fmt::format("{} had queued {} behind an earlier call, so it never ran", ranks_text(verdict.behind),
                       call);
  return fmt::format("{} entered {}{}, and none is known to have finished it", waiting, call, where);
}

std::string whereabouts_in_dump(const ProcessStatus& process) {
  if (process.is_dump_older)
    return fmt::format("rank {}'s dump is older than the others', and does not show where it was by then",
                       process.rank);
  if (process.has_unlisted_transfers && !process.blocking_call)
    return fmt::format("rank {} sends or receives, which gloo does not list, so it may have waited in that",
                       process.rank);
  if (const auto& call = process.blocking_call)
    return fmt::format("rank {} was in {}{}", process.rank, call_text(*call), called_at(call->stack));
  if (const auto& call = process.last_call) {
    if (call->may_have_timed_out)
      return fmt::format("rank {}'s last call was {}{}, which finished or timed out", process.rank,
                         call_text(*call), called_at(call->stack));
    return fmt::format("rank {} was in no collective; its last was {}{}", process.rank, call_text(*call),
                       called_at(call->stack));
  }
  return fmt::format("rank {} was in no collective", process.rank);
}

// Ranks in the same call share a row.
Table dumped_ranks_table(const StatusResult& status) {
  using Key = std::tuple<bool, bool, std::string, std::string>;
  std::map<Key, std::vector<int32_t>> ranks;
  for (const ProcessStatus& process : status.processes) {
    const auto& call = process.blocking_call ? process.blocking_call : process.last_call;
    ranks[{!std::ranges::binary_search(status.culprit_ranks, process.rank), process.blocking_call.has_value(),
           call ? call_text(*call) : "", call ? line_text(call->stack) : ""}]
        .push_back(process.rank);
  }
  std::vector<std::pair<Key, std::vector<int32_t>>> rows(ranks.begin(), ranks.end());
  std::ranges::stable_sort(
      rows, {}, [](const auto& row) { return std::pair(std::get<0>(row.first), row.second.front()); });
  const bool has_lines =
      std::ranges::any_of(rows, [](const auto& row) { return !std::get<3>(row.first).empty(); });
  const auto where = [](auto& row) {
    const auto& [is_blameless, is_blocked, call, line] = row.first;
    return call.empty() ? "in no collective" : (is_blocked ? "in " : "after ") + call;
  };
  const Columns<decltype(rows)::value_type> columns{
      {"", "who", Style::word, [](auto& row) { return ranks_text(row.second); }},
      {"", "where", Style::name, where},
      {"", title_if(has_lines, "called at"), Style::word, Width::if_room,
       [](auto& row) { return std::get<3>(row.first); }}};
  return columns.table(rows);
}

}  // namespace

std::string dumped_verdict_text(const Verdict& verdict, const StatusResult& status) {
  constexpr size_t kMostPlaces = 3;
  std::string text = as_sentence(what_hung_text(verdict));
  const auto add = [&](std::string sentence) { text += ' ' + as_sentence(std::move(sentence)); };
  for (size_t at = 0; at < std::min(verdict.elsewhere.size(), kMostPlaces); ++at)
    add(whereabouts_in_dump(status.processes[verdict.elsewhere[at]]));
  if (verdict.difference == Verdict::Difference::order)
    add("the ranks call these groups in different orders, and so wait for each other");
  if (!verdict.unseen.empty()) add(fmt::format("there is no dump of {}", ranks_text(verdict.unseen)));
  if (!verdict.knows_members)
    add("the dumps do not list the group's members, so one that never used it is not seen");
  return text;
}

void put_dumped_verdict(JsonAnswer& json, const Verdict& verdict) {
  const bool differs = verdict.difference != Verdict::Difference::none;
  json.put("purpose", verdict.purpose);
  json.put("inputs", verdict.inputs);
  json.put("timeout_ns", verdict.timeout_ns);
  json.put("peer", verdict.peer);
  json.put_list("finished_ranks", verdict.finished);
  json.put_list("behind_ranks", verdict.behind);
  json.put_list("unseen_ranks", verdict.unseen);
  put_stack(json, verdict.stack);
  json.put("difference", differs ? Cell(kDifferenceNames[index_of(verdict.difference)]) : Cell());
  json.begin_array("variants");
  for (const auto& [name, inputs, stack, ranks] : verdict.variants) {
    json.begin_object();
    json.put("name", name);
    json.put("inputs", inputs);
    json.put_list("ranks", ranks);
    put_stack(json, stack);
    json.end();
  }
  json.end();
}

std::string hang_text(const StatusResult& status, const Output& output) {
  constexpr size_t kMostVerdicts = 3;
  const Terminal& terminal = output.terminal;
  std::string text;
  if (status.verdicts.empty()) text = "These dumps show no collective that hung.\n\n";
  const bool is_unsure = std::ranges::any_of(status.processes, [](const ProcessStatus& process) {
    return process.last_call && process.last_call->may_have_timed_out;
  });
  if (status.verdicts.empty() && is_unsure)
    text += wrap(
                "gloo does not say whether a call finished or timed out. If the job hung, see whether a rank "
                "wrote no dump.",
                terminal.width) +
            "\n\n";
  if (!status.culprit_ranks.empty()) {
    text = terminal.paint(Ink::bold, fmt::format("Culprit{}: {}", status.culprit_ranks.size() > 1 ? "s" : "",
                                                 ranks_text(status.culprit_ranks))) +
           "\n\n";
  }
  size_t shown = 0;
  for (const Verdict& verdict : status.verdicts) {
    if (output.top > 0 && (shown == kMostVerdicts || verdict.is_cause != status.verdicts.front().is_cause))
      break;
    ++shown;
    text +=
        terminal.paint(Ink::yellow, wrap(printable(dumped_verdict_text(verdict, status)), terminal.width)) +
        "\n\n";
  }
  if (shown < status.verdicts.size()) {
    text +=
        terminal.paint(Ink::dim, fmt::format("… {}; --top 0 shows all",
                                             format_counted(status.verdicts.size() - shown, "more wait"))) +
        "\n\n";
  }
  return text + top_rows_text(dumped_ranks_table(status), output);
}

}  // namespace opscope
