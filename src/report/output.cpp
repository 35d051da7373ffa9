#include "report/output.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/units.hpp"

namespace opscope {
namespace {

constexpr size_t kMostNotes = 6;
constexpr int64_t kNotableClockErrorNs = 1'000'000;

std::string_view cure_for(std::string_view cause) {
  if (cause == "pool-full") return "; record with a larger --pool-size, or with --on-full wait";
  if (cause == "other-thread") return "; a scope that ends on another thread must be asynchronous";
  return "";
}

}  // namespace

std::vector<Caution> cautions_of(const Quality& quality, size_t most_notes) {
  std::vector<Caution> cautions;
  const auto warn = [&](std::string line) { cautions.push_back({std::move(line)}); };
  for (const Quality::Loss& loss : quality.losses) {
    if (loss.cause == "unrecorded-process" || loss.cause == "lost-pool") {
      warn(fmt::format("an unknown number of events of {} {} are lost ({})", loss.count,
                       loss.count == 1 ? "process" : "processes", loss.cause));
      continue;
    }
    warn(fmt::format("the {} {} ({}){}",
                     loss.by == Quality::LostBy::recorder ? "recorder dropped" : "reader skipped",
                     format_counted(loss.count, "event"), loss.cause, cure_for(loss.cause)));
  }
  for (size_t at = 0; at < std::min(quality.notes.size(), most_notes); ++at) warn(quality.notes[at]);
  if (quality.notes.size() > most_notes) {
    warn(fmt::format("{} more; --format json lists them all", quality.notes.size() - most_notes));
  }
  if (quality.rotated > 0) {
    cautions.push_back(
        {fmt::format("flight mode let {} go; {}", format_counted(quality.rotated, "older event"),
                     quality.steps_thinned_to > 1
                         ? fmt::format("one in {} of their steps has a row", quality.steps_thinned_to)
                         : "their steps still have rows"),
         false});
  }
  if (quality.clock_error_ns > kNotableClockErrorNs) {
    warn(
        fmt::format("a device's times may be off the host's by {}", format_duration(quality.clock_error_ns)));
  }
  if (quality.clock_skew_ns > quality.clock_error_ns) {
    warn(fmt::format("the clocks disagree: tasks start up to {} before their launches",
                     format_duration(quality.clock_skew_ns)));
  }
  return cautions;
}

std::string quality_text(const Quality& quality, const Terminal& terminal) {
  std::string text;
  for (const auto& [line, is_warning] : cautions_of(quality, kMostNotes))
    text += (is_warning ? terminal.paint(Ink::yellow, "warning: ") : terminal.paint(Ink::dim, "note: ")) +
            printable(line) + '\n';
  return text;
}

std::string top_rows_text(const Table& table, const Output& output) {
  return to_text(table, output.terminal, output.top) + more_rows_text(table.rows.size(), output);
}

std::string more_rows_text(size_t all_rows, const Output& output) {
  if (output.top == 0 || all_rows <= output.top) return "";
  const std::string more = format_counted(all_rows - output.top, "more row");
  return output.terminal.paint(Ink::dim, fmt::format("  … {}; --top 0 shows all", more)) + '\n';
}

std::vector<std::string> sampling_remarks(const Quality& quality) {
  const Quality::Detail& detail = quality.detail;
  std::vector<std::string> remarks;
  if (detail.detailed_steps < detail.steps) {
    remarks.push_back(fmt::format("Sampled: operators, layers and self times are those of {} of the {}.",
                                  format_count(static_cast<int64_t>(detail.detailed_steps)),
                                  format_counted(detail.steps, "step")));
    if (detail.opening_steps > detail.detailed_steps / 2 && detail.opening_steps < detail.detailed_steps) {
      remarks.push_back(fmt::format("The first {} weigh most in them; --steps {}: has only the later ones.",
                                    format_counted(detail.opening_steps, "step"),
                                    detail.first_light_step.value_or(0)));
    }
    if (detail.between_ns > detail.steps_ns / 20)
      remarks.push_back(fmt::format("They leave out {} between steps; --detail-for all records that too.",
                                    format_duration(detail.between_ns)));
  } else if (detail.light_ns > 0) {
    remarks.push_back(fmt::format(
        "Sampled: operators, layers and self times leave out {} in which the recording was light.",
        format_duration(detail.light_ns)));
  }
  if (detail.cost_ns > 0) {
    remarks.push_back(fmt::format(
        "Recording them added about {} to each such step, and {} to the run.",
        format_duration(detail.cost_of_step_ns()),
        format_share(share_of(detail.cost_ns.value_or(0),
                              std::max<int64_t>(detail.steps_ns - detail.cost_ns.value_or(0), 1)))));
  }
  return remarks;
}

std::string sampled_text(const Quality& quality, const Terminal& terminal) {
  std::string text;
  for (const std::string& remark : sampling_remarks(quality)) text += terminal.paint(Ink::dim, remark) + '\n';
  return text;
}

size_t field_index(const Table& table, std::string_view key) {
  return static_cast<size_t>(std::ranges::find(table.fields, key, &Field::key) - table.fields.begin());
}

void sort_descending(Table& table, std::string_view key) {
  const size_t at = field_index(table, key);
  std::stable_sort(table.rows.begin(), table.rows.end(), [&](const auto& a, const auto& b) {
    return std::get<int64_t>(a.at(at)) > std::get<int64_t>(b.at(at));
  });
}

}  // namespace opscope
