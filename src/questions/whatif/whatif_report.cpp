#include "questions/whatif/whatif_report.hpp"

#include <fmt/format.h>

#include "report/json.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

constexpr size_t kShownLimits = 5;

std::vector<std::string> change_texts(const Scenario& scenario) {
  std::vector<std::string> texts;
  for (const Change& change : scenario) texts.push_back(change_text(change));
  return texts;
}

std::string scenario_text(const Scenario& scenario) {
  return scenario.empty() ? "no change" : fmt::format("{}", fmt::join(change_texts(scenario), ", "));
}

std::string_view unexplained_cause(LinkType type) {
  switch (type) {
    case LinkType::waiting:
      return "The host waits for a device that shows no work for {}, so tasks may be missing from the trace.";
    case LinkType::launch:
      return "Tasks start {} later than their launches explain. They may wait for work from before the "
             "trace, for another process on the "
             "device, "
             "for a queue on the host, or for an event that the trace lacks.";
    default:
      return "A stream is idle for {} before tasks that were free to start, or whose launches the trace "
             "lacks.";
  }
}

std::vector<std::string> remarks_on(const Prediction& made) {
  std::vector<std::string> remarks;
  if (!made.predicted_ns) remarks.push_back(refusal_text(made));
  for (const Change& change : made.idle_changes) {
    remarks.push_back(
        change.of == Change::Of::straggler
            ? "None of the ranks that were read is a straggler, so that changes nothing."
            : fmt::format("The steps have no time that '{}' would change.", change_text(change)));
  }
  if (made.is_stretch)
    remarks.emplace_back(
        "The trace has no steps and is too long to replay whole, so the times are of one stretch of it.");
  if (made.kind >= Excerpt::Kind::detailed && made.steps > 0)
    remarks.emplace_back("This change needs detailed steps, and recording slows their host.");
  if (made.lone_collectives > 0) {
    remarks.push_back(
        fmt::format("No other rank's part was found for {}, so any wait for a rank counts as transfer.",
                    format_counted(made.lone_collectives, "collective")));
  }
  if (made.broken_cycles > 0) {
    remarks.push_back(fmt::format("{} of dependencies had to be broken, as happens when clocks disagree.",
                                  format_counted(made.broken_cycles, "cycle")));
  }
  return remarks;
}

Table limits_table(const Prediction& made) {
  using Limit = Prediction::Limit;
  int64_t all_ns = 0;
  for (const Limit& limit : made.limits) accumulate(all_ns, limit.time_ns);
  const Columns<Limit> columns{
      {"name", "name", Style::name, &Limit::name},
      {"kind", "kind", Style::word, &Limit::kind},
      {"path_ns", "a step", Style::duration, &Limit::time_ns},
      {"share", "share", Style::share, [&](auto& row) { return share_of(row.time_ns, all_ns); }}};
  return columns.table(made.limits);
}

// The kind of work that has most of the path, and its share.
std::optional<std::pair<std::string, double>> main_limit(const Prediction& made) {
  std::map<std::string, int64_t> by_kind;
  int64_t all_ns = 0;
  for (const auto& [name, kind, time_ns] : made.limits) {
    accumulate(by_kind[kind], time_ns);
    accumulate(all_ns, time_ns);
  }
  if (by_kind.empty()) return std::nullopt;
  const auto& [kind, time_ns] =
      *std::ranges::max_element(by_kind, {}, [](const auto& entry) { return entry.second; });
  return std::pair(kind, share_of(time_ns, all_ns));
}

std::string effect_text(int64_t before_ns, int64_t gain_ns) {
  const double share = std::abs(share_of(gain_ns, before_ns));
  return share < 0.001 ? "no gain"
                       : fmt::format("{} {} ({})", format_duration(std::abs(gain_ns)),
                                     gain_ns > 0 ? "faster" : "slower", format_share(share));
}

// Stalls in some steps, and the time between steps, do not show in the median.
std::string predicted_lines(const Prediction& made, int64_t predicted_ns) {
  const int64_t gain_ns = made.gain_ns.value_or(0), median_gain_ns = made.replayed_ns - predicted_ns;
  const std::string line = fmt::format("  predicted  {:>8}  ", format_duration(predicted_ns));
  if (std::abs(gain_ns - median_gain_ns) <= made.mean_ns / 20 &&
      std::abs(share_of(gain_ns, made.mean_ns) - share_of(median_gain_ns, made.replayed_ns)) <= 0.05)
    return line + effect_text(made.replayed_ns, median_gain_ns) + '\n';
  return line + fmt::format(
                    "in the median step, which does not stand for the run\n  on average {:>8}  a step, from "
                    "{}: {}\n",
                    format_duration(made.mean_ns - gain_ns), format_duration(made.mean_ns),
                    effect_text(made.mean_ns, gain_ns));
}

std::string whatif_text(const Scenario& scenario, const Prediction& made, const Terminal& terminal) {
  std::string text;
  if (made.steps > 0) {
    const std::string which = made.is_stretch       ? "a stretch from the middle of the trace"
                              : made.all_steps == 0 ? "all of the trace, which has no steps"
                              : made.steps == 1
                                  ? fmt::format("step {}", made.first_step)
                                  : fmt::format("the median of {} {}steps, from {} to {}",
                                                format_count(static_cast<int64_t>(made.steps)),
                                                made.label.empty() ? "" : printable(made.label) + ' ',
                                                made.first_step, made.last_step);
    text = terminal.paint(Ink::bold, printable(scenario_text(scenario))) + '\n';
    text += fmt::format("  measured   {:>8}  {}\n", format_duration(made.measured_ns), which);
    text += fmt::format("  replayed   {:>8}  with no change, {:+.1f}% from that\n",
                        format_duration(made.replayed_ns), 100 * made.replay_error());
  }
  if (made.predicted_ns && !scenario.empty()) text += predicted_lines(made, *made.predicted_ns);
  if (const auto limit = main_limit(made)) {
    text += fmt::format(
        "\n{}  {} of the path is of the kind `{}`\n",
        terminal.paint(Ink::bold, scenario.empty() ? "What limits it" : "What would limit it then"),
        format_share(limit->second), printable(limit->first));
    text += to_text(limits_table(made), terminal, kShownLimits);
  }
  const std::vector<std::string> remarks = remarks_on(made);
  if (remarks.empty()) return text;
  return text + (text.empty() ? "" : "\n") +
         wrap(fmt::format("{}", fmt::join(remarks, " ")), terminal.width) + '\n';
}

}  // namespace

std::string refusal_text(const Prediction& made) {
  if (made.predicted_ns) return "";
  if (made.too_large == Excerpt::TooLarge::queue)
    return "The device is so far behind the host that its queue cannot be replayed in bounded memory. "
           "--steps can choose earlier steps.";
  if (made.too_large == Excerpt::TooLarge::steps)
    return "A step has too many events to replay in bounded memory. --step-scope can name shorter ones, and "
           "--rank fewer ranks.";
  if (made.steps == 0)
    return "The trace has no step whose events were all recorded, so there is nothing to replay.";
  if (made.lacks_senders)
    return "Ranks wait in receives, and the trace does not say for whom, so it predicts nothing. One from "
           "`opscope run` does say.";
  const auto* const worst = std::ranges::max_element(made.links, {}, &Prediction::LinkCount::unexplained_ns);
  const std::string cause =
      worst->unexplained_ns > std::abs(made.replayed_ns - made.measured_ns) / 4
          ? fmt::format(fmt::runtime(unexplained_cause(static_cast<LinkType>(worst - made.links.begin()))),
                        format_duration(worst->unexplained_ns) + (made.all_steps > 0 ? " a step" : " in all"))
          : "The times of its events contradict their order, as when clocks disagree.";
  return fmt::format("The replay is {} off the measured step, so it predicts nothing. {}",
                     format_share(std::abs(made.replay_error())), cause);
}

Table predictions_table(std::span<const Scenario> scenarios, std::span<const Prediction> predictions) {
  const Columns<Prediction> columns{
      {"change", "change", Style::name,
       [&](auto& row) { return scenario_text(scenarios[static_cast<size_t>(&row - predictions.data())]); }},
      {"measured_ns", "measured", Style::duration,
       [](auto& row) { return cell_if(row.steps > 0, row.measured_ns); }},
      {"replayed_ns", "replayed", Style::duration,
       [](auto& row) { return cell_if(row.steps > 0, row.replayed_ns); }},
      {"replay_error", [](auto& row) { return cell_if(row.steps > 0, row.replay_error()); }},
      {"predicted_ns", "predicted", Style::duration, &Prediction::predicted_ns},
      {"gain_ns", "gain a step", Style::duration, &Prediction::gain_ns}};
  return columns.table(predictions);
}

std::string report_whatif(const Scenario& scenario, const Prediction& made, const Quality& quality,
                          const Output& output) {
  if (output.format == Format::table) return whatif_text(scenario, made, output.terminal);
  Table table = predictions_table({&scenario, 1}, {&made, 1});
  append_columns(
      table,
      {{"mean_ns", [&](auto& /*row*/) { return cell_if(made.steps > 0, made.mean_ns); }},
       {"message", [&](auto& /*row*/) { return fmt::format("{}", fmt::join(remarks_on(made), " ")); }}});
  if (output.format == Format::csv) return to_csv(table);
  JsonAnswer json(quality);
  json.put_fields(table, 0);
  json.put("rank", made.rank);
  json.put("label", made.label);
  json.put("steps", made.all_steps > 0 ? made.steps : 0);
  json.put("first_step", made.all_steps > 0 ? Cell(made.first_step) : Cell());
  json.put("last_step", made.all_steps > 0 ? Cell(made.last_step) : Cell());
  const auto limit = main_limit(made);
  json.put("limit", limit ? Cell(limit->first) : Cell());
  json.put("rows", limits_table(made));
  json.put("broken_cycles", made.broken_cycles);
  json.put("joined_collectives", made.joined_collectives);
  json.put("lone_collectives", made.lone_collectives);
  const Columns<size_t> links{{"type", [](auto& row) { return kLinkTypeNames[row]; }},
                              {"count", [&](auto& row) { return made.links[row].all; }},
                              {"inferred", [&](auto& row) { return made.links[row].inferred; }},
                              {"unexplained_ns", [&](auto& row) { return made.links[row].unexplained_ns; }}};
  std::vector<size_t> types;
  for (size_t type = 0; type < made.links.size(); ++type) {
    if (made.links[type].all > 0) types.push_back(type);
  }
  json.put("dependencies", links.table(types));
  return std::move(json).finish();
}

}  // namespace opscope
