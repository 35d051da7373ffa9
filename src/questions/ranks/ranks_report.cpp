#include "questions/ranks/ranks_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "model/rank_list.hpp"
#include "report/json.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

using By = MatchedCollectives::By;

constexpr std::string_view kPartWords[kPartCount] = {
    "computing",         "communicating",  "copying",          "in calls to the device",
    "waiting for input", "in host scopes", "outside any scope"};

// A rank that the trace lacks may have come later.
const char* transfer_title(const RanksResult& ranks) {
  return ranks.missing.empty() && ranks.duplicate.empty() ? "after all arrived" : "after these arrived";
}

Table rows_table(const RanksResult& ranks) {
  using Row = RanksResult::Row;
  const bool has_hosts = ranks.has_many_clocks && !ranks.rows.front().host.empty();
  const Columns<Row> columns{{"rank", "rank", Style::number, &Row::rank},
                             {"host", title_if(has_hosts, "host"), Style::name, Width::if_room, &Row::host},
                             {"steps", "steps", Style::count, Width::if_room, &Row::steps},
                             {"step_p50_ns", "median step", Style::duration,
                              [](auto& row) { return cell_if(row.steps > 0, row.step_ns); }},
                             {"collectives", "collectives", Style::count, Width::if_room, &Row::collectives},
                             {"communication_ns", [](auto& row) { return row.wait_ns + row.transfer_ns; }},
                             {"wait_ns", "waiting", Style::duration, &Row::wait_ns},
                             {"transfer_ns", transfer_title(ranks), Style::duration, &Row::transfer_ns},
                             {"last_arrivals", "last to arrive", Style::count, &Row::last_arrivals},
                             {"late_ns", "late a step", Style::duration,
                              [](auto& row) { return cell_if(row.steps > 0, row.late_ns); }},
                             {"clock_offset_ns", title_if(ranks.has_many_clocks, "clock"), Style::duration,
                              Width::if_room, &Row::clock_offset_ns}};
  return columns.table(ranks.rows);
}

Table groups_table(const RanksResult& ranks) {
  const Columns<decltype(ranks.groups)::value_type> columns{
      {"name", "collective", Style::name, [](auto& row) { return row.first.second; }},
      {"group", "group", Style::name, [](auto& row) { return row.first.first; }},
      {"count", "count", Style::count, [](auto& row) { return row.second.count; }},
      {"bytes", "given", Style::bytes,
       [](auto& row) { return cell_if(row.second.bytes > 0, row.second.bytes); }},
      {"wait_ns", "waiting", Style::duration, [](auto& row) { return row.second.wait_ns; }},
      {"transfer_ns", transfer_title(ranks), Style::duration,
       [](auto& row) { return row.second.transfer_ns; }},
      {"stands_for", [](auto& row) { return row.second.stands_for; }}};
  Table table = columns.table(ranks.groups);
  sort_descending(table, "wait_ns");
  return table;
}

std::string verdict_text(const RanksResult& ranks) {
  if (const auto& straggler = ranks.straggler) {
    const char* const unit = straggler->has_steps ? "step" : "share";
    return fmt::format(
        "Rank {} is the straggler: it arrives {} after the others, in {} of {}{}. It spends {} more a {} {} "
        "({}{}).{}",
        straggler->rank, format_duration(straggler->late_ns), straggler->late_steps,
        format_counted(straggler->steps, unit), spell_text(*straggler), format_duration(straggler->excess_ns),
        unit, kPartWords[index_of(straggler->part)], kPartNames[index_of(straggler->part)],
        straggler->scope.empty() ? "" : ": " + straggler->scope, alike_text(*straggler));
  }
  if (const auto& early = ranks.early) {
    return fmt::format(
        "No one straggler: most ranks are late alike. Rank {} has less work, and waits {} longer than they "
        "do, in {} of {}{}.{}",
        early->rank, format_duration(early->late_ns), early->late_steps, format_counted(early->steps, "step"),
        spell_text(*early),
        early->alike.empty() ? "" : fmt::format(" The same holds for {}.", ranks_text(early->alike)));
  }
  if (ranks.why_none == RanksResult::NoStraggler::no_collectives && ranks.matched > 0)
    return "No straggler: the ranks' collectives lie outside their steps.";
  constexpr const char* kReasons[] = {
      "there is only one rank",
      "the ranks have no finished collective in common",
      "the collectives could not be matched",
      "it takes more than one step to tell one from chance (--step-scope names the steps)",
      "none of the ranks that were judged is one, but the job has others",
      "no rank is late step after step for work of its own",
      "some rank arrives late, but no wait for it is recorded, as one through a future's callback is not"};
  return fmt::format("No straggler{}: {}.",
                     ranks.why_none == RanksResult::NoStraggler::missing_ranks ||
                             ranks.why_none == RanksResult::NoStraggler::no_waits
                         ? " is named"
                         : "",
                     kReasons[index_of(ranks.why_none)]);
}

std::vector<std::string> notes_of(const RanksResult& ranks) {
  std::vector<std::string> notes;
  if (ranks.sampled_steps < ranks.sampled_from) {
    notes.push_back(fmt::format("The run is long, so counts and times are of {} of its {}, from all over it.",
                                format_count(static_cast<int64_t>(ranks.sampled_steps)),
                                format_counted(ranks.sampled_from, "step")));
  }
  if (ranks.stands_for > 1) {
    notes.push_back(
        fmt::format("The collectives are many, so the tables count about one in {} of the most frequent, "
                    "from all over the run.",
                    format_count(ranks.stands_for)));
  }
  if (ranks.matched_by == By::order) {
    notes.push_back(
        fmt::format("The collectives have no usable numbers, so they were matched by order and name. Their "
                    "ends agree, typically within {}.",
                    format_duration(ranks.end_spread_ns)));
  } else if (ranks.why_none == RanksResult::NoStraggler::order_refused) {
    notes.push_back(
        fmt::format("The collectives have no usable numbers. Matching by order and name was refused, as "
                    "the ends do not show it to be right: they are typically {} apart.",
                    format_duration(ranks.end_spread_ns)));
  } else if (ranks.matched_by_order > 0) {
    notes.push_back(fmt::format("Matched by order and name, for want of a sequence number: {} of the {}.",
                                ranks.matched_by_order, format_counted(ranks.matched, "collective")));
  } else if (ranks.order_was_refused) {
    notes.emplace_back(
        "Some collectives have no usable numbers. Matching those by order and name was refused, as their "
        "ends do not show it to be right.");
  }
  if (ranks.straggler && !ranks.straggler->has_steps)
    notes.emplace_back(
        "The trace has no steps, so equal shares of its collectives were judged in their place.");
  if (const auto most = std::ranges::max_element(ranks.rows, {}, &RanksResult::Row::startup_ns);
      most != ranks.rows.end() && most->startup_ns > 0) {
    notes.push_back(
        fmt::format("A wait of up to {} is for a rank whose trace had not begun, and is not judged.",
                    format_duration(most->startup_ns)));
  }
  if (ranks.matched > 0 && ranks.has_many_clocks) {
    notes.push_back(fmt::format("Clocks were aligned by the ends of the collectives, to within {}.",
                                format_duration(ranks.clock_error_ns)));
  }
  if (ranks.matched > 0 && ranks.unmatched > 0)
    notes.push_back(
        fmt::format("{} had no counterpart on another rank.", format_counted(ranks.unmatched, "collective")));
  if (!ranks.missing.empty())
    notes.push_back(fmt::format("The trace lacks {}, so the time after these arrived may be a wait for that.",
                                ranks_text(ranks.missing)));
  if (!ranks.duplicate.empty())
    notes.push_back(
        fmt::format("Several processes claim {}, which is left out.", ranks_text(ranks.duplicate)));
  if (!ranks.ended_early.empty())
    notes.push_back(fmt::format("Killed, crashed or ended by _exit: {}. `opscope status` shows where.",
                                ranks_text(ranks.ended_early)));
  return notes;
}

std::string ranks_json(const RanksResult& ranks, const Quality& quality) {
  JsonAnswer json(quality);
  json.put("straggler", ranks.straggler ? Cell(ranks.straggler->rank) : Cell());
  if (const auto& straggler = ranks.straggler) {
    json.begin_object("cause");
    json.put("part", kPartNames[index_of(straggler->part)]);
    json.put("excess_ns", straggler->excess_ns);
    json.put("scope", straggler->scope.empty() ? Cell() : Cell(straggler->scope));
    json.put("late_ns", straggler->late_ns);
    json.put("late_steps", straggler->late_steps);
    json.put("first_step", straggler->spell && straggler->has_steps ? Cell(straggler->spell->first) : Cell());
    json.put("last_step",
             straggler->spell && straggler->has_steps ? Cell(straggler->spell->last - 1) : Cell());
    json.put_list("alike_ranks", straggler->alike);
    json.end();
  } else {
    json.put("cause", Cell());
  }
  constexpr std::string_view kReasons[] = {"one-rank",      "no-collectives", "not-matched", "too-few-steps",
                                           "missing-ranks", "even",           "no-waits",    "most-are-late"};
  json.put("reason", ranks.straggler ? Cell() : Cell(kReasons[index_of(ranks.why_none)]));
  std::vector<int32_t> early;
  if (ranks.early) {
    early = ranks.early->alike;
    early.insert(std::ranges::upper_bound(early, ranks.early->rank), ranks.early->rank);
  }
  json.put_list("early_ranks", early);
  json.put("message", verdict_text(ranks));
  json.put_list("notes", notes_of(ranks));
  json.put("matched_by", ranks.matched_by == By::nothing
                             ? Cell()
                             : Cell(ranks.matched_by == By::order ? "order" : "sequence"));
  json.put("matched", ranks.matched);
  json.put("stands_for", ranks.stands_for);
  json.put("matched_by_order", ranks.matched_by_order);
  json.put("unmatched", ranks.unmatched);
  json.put("alignment_error_ns", ranks.clock_error_ns);
  json.put_list("missing_ranks", ranks.missing);
  json.put_list("duplicate_ranks", ranks.duplicate);
  json.put_list("failed_ranks", ranks.ended_early);
  json.put("collectives", groups_table(ranks));
  json.put("rows", rows_table(ranks));
  return std::move(json).finish();
}

}  // namespace

std::string spell_text(const RanksResult::Straggler& late) {
  return late.spell ? fmt::format(", from {0} {1} to {0} {2}", late.has_steps ? "step" : "share",
                                  late.spell->first, late.spell->last - 1)
                    : "";
}

std::string alike_text(const RanksResult::Straggler& late) {
  if (late.alike.empty()) return "";
  return fmt::format(" The others also wait for {}, so a cure of rank {} alone gains less.",
                     ranks_text(late.alike), late.rank);
}

std::string report_ranks(const RanksResult& ranks, const Quality& quality, const Output& output) {
  if (output.format == Format::json) return ranks_json(ranks, quality);
  Table rows = rows_table(ranks);
  if (output.format == Format::csv) return to_csv(rows);
  const Terminal& terminal = output.terminal;
  std::string text = terminal.paint(ranks.straggler ? Ink::bold : Ink::plain,
                                    wrap(printable(verdict_text(ranks)), terminal.width)) +
                     '\n';
  if (ranks.matched > 0) {
    if (output.top > 0 && rows.rows.size() > output.top) sort_descending(rows, "last_arrivals");
    text += '\n' + top_rows_text(rows, output) + '\n' + top_rows_text(groups_table(ranks), output);
  }
  const std::vector<std::string> notes = notes_of(ranks);
  for (const std::string& note : notes)
    text += (&note == notes.data() ? "\n" : "") + wrap(note, terminal.width) + '\n';
  return text;
}

}  // namespace opscope
