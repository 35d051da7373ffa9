#include "views/diff_report.hpp"

#include <fmt/format.h>

#include <cmath>

#include "questions/summary/finding_wording.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

using Outcome = DiffResult::Outcome;
using Basis = DiffResult::Basis;
using DiffRow = DiffResult::Row;

constexpr std::string_view kOutcomes[] = {"slower", "faster", "same", "added", "removed"};
constexpr std::string_view kBases[] = {"nothing", "steps", "runs", "pairs"};

int64_t whole_ns(double time_ns) { return std::llround(std::clamp(time_ns, -4e18, 4e18)); }
double rounded(double count) { return std::round(count * 1e6) / 1e6; }
std::string signed_duration(double time_ns) {
  return (time_ns < 0 ? "-" : "+") + format_duration(whole_ns(std::abs(time_ns)));
}
std::string signed_share(double time_ns, double of_ns) {
  const double percent = 100 * time_ns / std::max(of_ns, 1.0);
  return std::abs(percent) < 1000 ? fmt::format("{:+.1f}%", percent) : fmt::format("{:+.0f}%", percent);
}

std::string interval_text(const DiffRow& row) {
  if (!row.margin_ns || row.base_ns == 0 || row.outcome == Outcome::removed) return "";
  return fmt::format("{} to {}",
                     signed_share(std::max(row.change_ns() - *row.margin_ns, -row.base_ns), row.base_ns),
                     signed_share(row.change_ns() + *row.margin_ns, row.base_ns));
}

// Time that the verdict on the step does not cover is noted from this share of the step.
constexpr double kLeastUncounted = 0.1;

bool has_more_slow_steps(const DiffResult& result) {
  const double usual_ns = std::max(result.rows[result.headline].change_ns(), 0.0);
  return result.other.untrimmed_ns - result.base.untrimmed_ns - usual_ns >
         kLeastUncounted * result.base.untrimmed_ns;
}

// Not where one run's uneven stalls would fail it, which are trimmed or only widen the interval.
bool gate_can_tell(const Diff& diff) {
  const DiffResult& result = diff.result;
  if (!diff.options.fail_above || result.basis == Basis::nothing) return false;
  if (result.other.has_periodic_stalls && !has_more_slow_steps(result)) return true;
  const double most = 1 + std::max(*diff.options.fail_above, kLeastUncounted);
  return result.regression || result.basis != Basis::steps ||
         result.other.untrimmed_ns <= most * result.base.untrimmed_ns;
}

std::string headline_text(const Diff& diff) {
  const DiffResult& result = diff.result;
  if (result.rows.empty()) return "No verdict: the two sides have no label of steps in common.";
  const DiffRow& step = result.rows[result.headline];
  std::string subject = !result.has_steps    ? "run"
                        : step.label.empty() ? "step"
                                             : fmt::format("`{}` step", step.label);
  if (step.rank) subject += fmt::format(" of rank {}", *step.rank);
  const std::string figures = fmt::format("{} to {}", format_duration(whole_ns(step.base_ns)),
                                          format_duration(whole_ns(step.new_ns)));
  if (!step.margin_ns && !result.has_steps && result.base.steps + result.other.steps > 0)
    return "No verdict: only some of the runs have steps. Name the scope that is a step with --step-scope.";
  if (!step.margin_ns) {
    return fmt::format(
        "No verdict: too few steps to tell a change from noise. The {} went from {}. Give {} steps a side "
        "after warm-up, or several runs.",
        subject, figures, DiffResult::kLeastSteps);
  }
  const std::string change = fmt::format("{}, {} (95% interval {})", figures,
                                         signed_share(step.change_ns(), step.base_ns), interval_text(step));
  if (result.regression)
    return fmt::format("Regression: the {} is slower by more than {:g}%: {}.", subject,
                       *diff.options.fail_above * 100, change);
  if (step.outcome == Outcome::same && has_more_slow_steps(result))
    return fmt::format(
        "The usual {} shows no change, but slow ones raise the mean by {}. Without them: {}.", subject,
        format_share(result.other.untrimmed_ns / std::max(result.base.untrimmed_ns, 1.0) - 1), change);
  if (step.outcome == Outcome::same && std::abs(step.change_ns()) > *step.margin_ns)
    return fmt::format("No sure change in the {} of over {:g}%: {}.", subject, DiffResult::kLeastChange * 100,
                       change);
  if (step.outcome == Outcome::same && std::abs(step.change_ns()) > step.base_ns / 4)
    return fmt::format("The noise is too large to tell whether the {} changed: {}.", subject, change);
  if (step.outcome == Outcome::same)
    return fmt::format("No change in the {} beyond noise: {}.", subject, change);
  return fmt::format("The {} is {}: {}.", subject, kOutcomes[index_of(*step.outcome)], change);
}

std::string causes_text(const DiffResult& result) {
  std::string causes;
  bool follows_a_name = false;
  for (const size_t at : result.causes) {
    const DiffRow& row = result.rows[at];
    // The parts hold the same time again.
    const bool is_part = std::get<0>(row.key) == Category::part;
    causes += causes.empty() ? "" : is_part && follows_a_name ? "; by parts of the step, " : ", ";
    follows_a_name = !is_part;
    causes += fmt::format("{} ({}{})", work_text(row.key),
                          row.outcome == Outcome::added     ? "added, "
                          : row.outcome == Outcome::removed ? "removed, "
                                                            : "",
                          signed_duration(row.change_ns()));
  }
  if (causes.empty()) return "";
  return fmt::format("{}: {}.",
                     result.causes_are_sure ? "Caused by" : "What changed most, though not all beyond noise",
                     causes);
}

void add_notes_on_uncounted_time(const DiffResult& result, std::vector<std::string>& notes) {
  if (result.basis == Basis::nothing) return;
  const double base_ns = result.base.untrimmed_ns;
  const double new_ns = result.other.untrimmed_ns;
  if (has_more_slow_steps(result)) {
    notes.push_back(
        fmt::format("Stalls that do not recur cannot be told from noise, so the verdict leaves out the "
                    "slowest steps. With them, the mean step goes from {} to {}; "
                    "`opscope summary` "
                    "of a new run says what they do.",
                    format_duration(whole_ns(base_ns)), format_duration(whole_ns(new_ns))));
  }
}

std::vector<std::string> notes_of(const Diff& diff) {
  const DiffResult& result = diff.result;
  std::vector<std::string> notes;
  if (result.shared < 0.5) {
    notes.push_back(fmt::format(
        "The two sides share little: {} of their time is in names that both have. Are they the same program?",
        format_share(result.shared)));
  }
  add_notes_on_uncounted_time(result, notes);
  if (result.basis == Basis::steps) {
    notes.emplace_back(
        "With one run a side, noise is judged by the steps, and drift between runs is unknown. It is often "
        "larger: give several runs with --base and --new, or use --base-command and --new-command.");
  }
  if (!result.has_steps && result.base.steps + result.other.steps == 0)
    notes.emplace_back("The runs have no steps, so each counts as one.");
  if (result.basis != Basis::nothing && diff.options.fail_above && !result.regression) {
    const DiffRow& step = result.rows[result.headline];
    if (!gate_can_tell(diff) ||
        step.change_ns() + *step.margin_ns > *diff.options.fail_above * step.base_ns) {
      notes.push_back(fmt::format(
          "A slowdown of over {:g}% is not shown, and not ruled out either; more runs narrow the interval.",
          *diff.options.fail_above * 100));
    }
  }
  if (!result.lone_labels.empty()) {
    std::vector<std::string> labels = result.lone_labels;
    std::ranges::replace(labels, std::string(), std::string(" "));
    notes.push_back(fmt::format(
        "Only one side has steps labelled `{}`, {}.", fmt::join(labels, "`, `"),
        result.counts_lone_labels ? "whose time is the part `other labels`" : "which are left out"));
  }
  if (result.light_runs > 0 && result.detailed_runs > 0) {
    notes.emplace_back(
        "Light steps are held against detailed ones, which recording slows. Record all runs with the same "
        "options.");
  } else if (result.light_runs > 0) {
    notes.emplace_back(
        "The step's time is that of light steps. Operators are those of detailed steps, if a run "
        "began in detail.");
  } else if (result.quality.detail_every > 1) {
    notes.emplace_back("Not every run had enough light steps, so only detailed steps are compared.");
  } else if (!result.has_steps && result.quality.detail.light_ns > 0) {
    notes.emplace_back(
        "A run turned light, so operators are left out, and its time can be judged only against runs that "
        "did too. Record with --detail-for all.");
  }
  return notes;
}

std::string side_text(const DiffResult::Side& side) {
  return fmt::format("{}, {}", format_counted(side.runs, "run"), format_counted(side.steps, "step"));
}

Table rows_table(const DiffResult& result, const std::vector<const DiffRow*>& rows) {
  const bool has_labels =
      std::ranges::any_of(result.rows, [&](const DiffRow& row) { return row.label != result.rows[0].label; });
  const auto shown_name = [](const DiffRow* row) {
    const auto& [category, name, kind] = row->key;
    return category == Category::layer && kind == "device" ? name + " (device)" : name;
  };
  const auto bound = [](double sign) {
    return [=](auto& row) {
      return row->margin_ns ? Cell(whole_ns(row->change_ns() + sign * *row->margin_ns)) : Cell();
    };
  };
  const Columns<const DiffRow*> columns{
      {"label", title_if(has_labels, "label"), Style::name, &DiffRow::label},
      {"category", "category", Style::word,
       [](auto& row) { return kCategoryNames[index_of(std::get<0>(row->key))]; }},
      {"name", [](auto& row) { return std::get<1>(row->key); }},
      {"", "name", Style::name, shown_name},
      {"kind", [](auto& row) { return cell_if(!std::get<2>(row->key).empty(), std::get<2>(row->key)); }},
      {"base_ns", "base", Style::duration, [](auto& row) { return whole_ns(row->base_ns); }},
      {"new_ns", "new", Style::duration, [](auto& row) { return whole_ns(row->new_ns); }},
      {"change_ns", [](auto& row) { return whole_ns(row->change_ns()); }},
      {"", "change", Style::number, [](auto& row) { return signed_duration(row->change_ns()); }},
      {"change_low_ns", bound(-1)},
      {"change_high_ns", bound(1)},
      {"", "interval", Style::number, Width::if_room, [](auto& row) { return interval_text(*row); }},
      {"base_count", [](auto& row) { return rounded(row->base_count); }},
      {"new_count", [](auto& row) { return rounded(row->new_count); }},
      {"verdict", "verdict", Style::word,
       [](auto& row) { return row->outcome ? Cell(kOutcomes[index_of(*row->outcome)]) : Cell(); }},
      {"rank", title_if(!result.rows.empty() && result.rows.back().rank, "rank"), Style::number,
       &DiffRow::rank}};
  return columns.table(rows);
}

// The steps and their parts, and then the largest of the other rows that changed. Gives how many are left
// out.
size_t choose_rows(const DiffResult& result, size_t top, std::vector<const DiffRow*>& shown) {
  size_t named = 0;
  for (const Category last : {Category::step, Category::part, Category::task}) {
    for (const DiffRow& row : result.rows) {
      const Category category = std::get<Category>(row.key);
      if (last < Category::op ? category != last : category < Category::op) continue;
      const bool is_cause =
          std::ranges::find(result.causes, static_cast<size_t>(&row - result.rows.data())) !=
          result.causes.end();
      if (top == 0 || last < Category::op || ((row.outcome != Outcome::same || is_cause) && named++ < top))
        shown.push_back(&row);
    }
  }
  return result.rows.size() - shown.size();
}

std::string left_out_text(const DiffResult& result, const std::vector<const DiffRow*>& shown,
                          size_t left_out) {
  const auto is_same = [](const DiffRow& row) { return row.outcome == Outcome::same; };
  const auto same =
      static_cast<size_t>(std::ranges::count_if(result.rows, is_same) -
                          std::ranges::count_if(shown, [&](const DiffRow* row) { return is_same(*row); }));
  return fmt::format("{}, {} the same", format_counted(left_out, "more row"),
                     same == left_out ? "all" : fmt::format("{} of them", same));
}

// No character of a name is markup inside a code span, and none can end the span or the table's cell.
std::string code_span(std::string_view text) {
  std::string span = "`";
  for (const char c : shorten(printable(text), 100))
    span += c == '`' ? "'" : c == '|' ? "¦" : std::string(1, c);
  return span + (text.empty() ? " `" : "`");
}

}  // namespace

void put_diff(JsonAnswer& json, const Diff& diff, size_t most_rows) {
  const DiffResult& result = diff.result;
  json.put("message", headline_text(diff));
  json.put("regression", gate_can_tell(diff) ? Cell(result.regression.has_value()) : Cell());
  json.put("judged_by", result.basis == Basis::nothing ? Cell() : Cell(kBases[index_of(result.basis)]));
  json.put("common_share", result.shared);
  json.put_list("notes", notes_of(diff));
  for (const auto& [key, side, title] :
       {std::tuple("base", &result.base, &diff.base_title), {"new", &result.other, &diff.new_title}}) {
    json.begin_object(key);
    json.put("name", *title);
    json.put("runs", side->runs);
    json.put("steps", side->steps);
    json.put("mean_ns", whole_ns(side->untrimmed_ns));
    json.begin_array("samples_ns");
    for (const double time_ns : side->steps_ns) json.put({}, whole_ns(time_ns));
    json.end();
    json.end();
  }
  std::vector<const DiffRow*> causes, rows;
  for (const size_t at : result.causes) causes.push_back(&result.rows[at]);
  json.put("causes", rows_table(result, causes));
  for (const DiffRow& row : result.rows) {
    if (most_rows == 0 || rows.size() < most_rows || std::get<Category>(row.key) < Category::op)
      rows.push_back(&row);
  }
  json.put("rows", rows_table(result, rows));
}

std::string report_diff(const Diff& diff, const Output& output) {
  const DiffResult& result = diff.result;
  if (output.format == Format::json) {
    JsonAnswer json(result.quality);
    put_diff(json, diff);
    return std::move(json).finish();
  }
  std::vector<const DiffRow*> shown;
  const size_t left_out = choose_rows(result, output.format == Format::csv ? 0 : output.top, shown);
  if (output.format == Format::csv) return to_csv(rows_table(result, shown));
  const Terminal& terminal = output.terminal;
  const auto paragraph = [&](const std::string& words, Ink ink) {
    return words.empty() ? "" : terminal.paint(ink, wrap(printable(words), terminal.width)) + '\n';
  };
  std::string text =
      paragraph(headline_text(diff), result.regression ? Ink::red : Ink::bold) +
      paragraph(causes_text(result), Ink::plain) + '\n' +
      paragraph(fmt::format("base: {} ({})", diff.base_title, side_text(result.base)), Ink::dim) +
      paragraph(fmt::format("new: {} ({})", diff.new_title, side_text(result.other)), Ink::dim);
  if (!shown.empty()) text += '\n' + to_text(rows_table(result, shown), terminal);
  if (left_out > 0)
    text += terminal.paint(Ink::dim,
                           fmt::format("  … {}; --top 0 shows all", left_out_text(result, shown, left_out))) +
            '\n';
  for (const std::string& note : notes_of(diff)) text += '\n' + paragraph(note, Ink::plain);
  return text;
}

std::string diff_markdown(const Diff& diff, size_t top) {
  const DiffResult& result = diff.result;
  // Sentences quote names between backticks, so names lose theirs first.
  Diff tame = diff;
  const auto tamed = [](std::string& name) {
    name = printable(name);
    std::ranges::replace(name, '`', '\'');
  };
  for (DiffRow& row : tame.result.rows) {
    tamed(row.label);
    tamed(std::get<1>(row.key));
  }
  std::ranges::for_each(tame.result.lone_labels, tamed);

  std::string text = fmt::format("**{}**\n\n", headline_text(tame));
  if (!result.causes.empty()) text += causes_text(tame.result) + "\n\n";
  text += fmt::format("Base: {} ({}). New: {} ({}).\n\n", code_span(diff.base_title), side_text(result.base),
                      code_span(diff.new_title), side_text(result.other));
  std::vector<const DiffRow*> shown;
  const size_t left_out = choose_rows(result, top, shown);
  const Table table = rows_table(result, shown);
  for (size_t line = 0; !shown.empty() && line < table.rows.size() + 2; ++line) {
    for (size_t at = 0; at < table.fields.size(); ++at) {
      const Field& field = table.fields[at];
      if (field.title.empty()) continue;
      const bool is_text = field.style == Style::word || field.style == Style::name;
      const std::string cell = line == 0   ? field.title
                               : line == 1 ? (is_text ? ":--" : "--:")
                                           : for_people(table.rows[line - 2][at], field.style);
      text += fmt::format("| {} ", line > 1 && field.style == Style::name ? code_span(cell) : cell);
    }
    text += "|\n";
  }
  if (left_out > 0) text += fmt::format("\n{}.\n", left_out_text(result, shown, left_out));
  for (const std::string& note : notes_of(tame)) text += fmt::format("\n> {}\n", note);
  if (result.quality.rotated > 0) {
    text += fmt::format("\n> A trace met its cap, which let {} go. Their steps kept only their times.\n",
                        format_counted(result.quality.rotated, "event"));
  }
  if (!result.quality.complete || result.quality.dropped() + result.quality.skipped() > 0)
    text += "\n> A trace is incomplete or lost events, so figures may be too low.\n";
  return text;
}

}  // namespace opscope
