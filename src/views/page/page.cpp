#include "views/page/page.hpp"

#include <fmt/format.h>

#include <future>

#include "analysis/pieces.hpp"
#include "analysis/predict/gains.hpp"
#include "page_files.hpp"
#include "questions/lines/lines_report.hpp"
#include "questions/ops/layers_report.hpp"
#include "questions/ops/ops_report.hpp"
#include "questions/path/path_report.hpp"
#include "questions/requests/requests_report.hpp"
#include "questions/roofline/roofline_report.hpp"
#include "questions/steps/steps_report.hpp"
#include "questions/summary/finding_wording.hpp"
#include "questions/summary/findings_report.hpp"
#include "questions/summary/summary_report.hpp"
#include "questions/tasks/tasks_report.hpp"
#include "questions/whatif/whatif_report.hpp"
#include "report/source_text.hpp"
#include "views/page/page_charts.hpp"

namespace opscope {
namespace {

constexpr size_t kMostPageRows = 1000;

std::string page_around(std::string_view json) {
  // Inside a script element, no "<" of a name may be markup. JSON has it only in strings.
  std::string data;
  for (const char c : json) c == '<' ? data.append("\\u003c") : data.append(1, c);
  std::string page(kPageHtml);
  // From the end, so that no mark is looked for in what was put in.
  for (const auto& [mark, text] : {std::pair<std::string_view, std::string_view>("/*SCRIPT*/", kPageScript),
                                   {"/*DATA*/", data},
                                   {"/*STYLE*/", kPageStyle}})
    page.replace(page.find(mark), mark.size(), text);
  return page;
}

// With the columns that a terminal shows, and their styles.
void put_table(JsonAnswer& json, std::string_view key, const Table& table) {
  constexpr std::string_view kStyles[] = {"word",  "name",      "number", "count", "duration",
                                          "bytes", "bandwidth", "flops",  "share"};
  if (table.rows.empty()) return;
  json.begin_object(key);
  json.put("total", table.rows.size());
  std::vector<Field> shown;
  std::ranges::copy_if(table.fields, std::back_inserter(shown),
                       [](const Field& field) { return !field.title.empty(); });
  const Columns<Field> columns{{"title", &Field::title},
                               {"style", [&](const Field& field) { return kStyles[index_of(field.style)]; }}};
  json.put("columns", columns.table(shown));
  json.begin_array("rows");
  for (size_t row = 0; row < std::min(table.rows.size(), kMostPageRows); ++row) {
    json.begin_array({});
    for (size_t at = 0; at < table.fields.size(); ++at) {
      const auto* text = std::get_if<std::string>(&table.rows[row][at]);
      if (!table.fields[at].title.empty())
        json.put({}, text != nullptr ? Cell(shorten(*text, 240)) : table.rows[row][at]);
    }
    json.end();
  }
  json.end();
  json.end();
}

void put_cautions(JsonAnswer& json, const Quality& quality) {
  constexpr size_t kMostNotes = 50;
  json.begin_array("cautions");
  for (const Caution& caution : cautions_of(quality, kMostNotes)) json.put({}, caution.text);
  json.end();
}

// By function, with the devices' time as a task under each.
CallTree calls_of_stacks(const LinesResult& lines) {
  constexpr std::string_view kOwners[] = {"own code", "package", "PyTorch", "Python", "opscope"};
  const StackTree& tree = lines.tree;
  CallTree calls;
  std::vector<uint32_t> frames{0};
  for (uint32_t node = 1; node < tree.nodes.size(); ++node) {
    const StackTree::Place& function = tree.places[tree.place_of(node).function];
    frames.push_back(calls.frame(frames[tree.nodes[node].caller], frame_text(function.source),
                                 kOwners[index_of(function.owner)]));
  }
  for (const auto& [node, time] : lines.by_node) {
    accumulate(calls.frames[frames[node]].self_ns, time.time_ns);
    if (time.device_ns == 0) continue;
    const uint32_t tasks = calls.frame(frames[node], "tasks", "compute", true);
    accumulate(calls.frames[tasks].self_ns, time.device_ns);
  }
  return calls;
}

struct PageFacts {
  LayersResult layers;
  CallTree calls;
  LinesResult lines;
  RooflineFacts roofline;
  PathResult path;  // of the first rank

  void merge(PageFacts other) {
    layers.merge(std::move(other.layers));
    calls.merge(other.calls);
    lines.merge(std::move(other.lines));
    roofline.merge(std::move(other.roofline));
    path.merge(other.path);
  }
};

PageFacts page_facts(const Tables& tables, const Piece& piece) {
  const Tables& rank = *piece.rank;
  const SelfTimes self_ns = self_times(tables);
  return {analyse_layers(tables, self_ns),
          analyse_calls(tables, self_ns, end_of_warmup_ns(rank).value_or(INT64_MIN)),
          analyse_lines(tables, rank), roofline_facts(tables, rank),
          piece.place == 0 ? analyse_path(tables, rank, PathBy::name) : PathResult()};
}

struct PagePredictions {
  Table table;
  std::string refusal;
};

// The changes that can be tried on any trace, as far as they would gain anything.
PagePredictions page_predictions(const Trace& trace) {
  std::vector<Scenario> all = {{{Change::Of::part, "compute", 0.5}}};
  all.insert(all.end(), usual_cures().begin(), usual_cures().end());
  const std::vector<RankFacts> ranks =
      trace.ranks.size() > 1 ? judged_ranks(trace) : std::vector<RankFacts>();
  const std::vector<Prediction> predictions = predict(excerpts_of(trace, all, Explain::no), ranks, all);
  Table table = predictions_table(all, predictions);
  const size_t gain = field_index(table, "gain_ns");
  table.rows.erase(std::remove_if(table.rows.begin() + 1, table.rows.end(),
                                  [&](const std::vector<Cell>& row) {
                                    const auto* gain_ns = std::get_if<int64_t>(&row[gain]);
                                    return gain_ns == nullptr || *gain_ns <= 0;
                                  }),
                   table.rows.end());
  if (predictions[0].steps == 0 || predictions[0].all_steps == 0) table.rows.clear();
  return {std::move(table), refusal_text(predictions[0])};
}

}  // namespace

TracePage trace_page(const Trace& trace, const TraceName& name) {
  // One rank's replay takes one core. Many ranks take them all, and much memory.
  std::future<PagePredictions> replays =
      std::async(trace.ranks.size() == 1 ? std::launch::async : std::launch::deferred, page_predictions,
                 std::cref(trace));
  PageFacts facts;
  StepCollector collector(StepCollector::Rows::kept);
  Summary summary = summarise(trace, [&](const Tables& tables, const Piece& piece, StepsResult steps) {
    return [&, steps = std::move(steps), more = page_facts(tables, piece)]() mutable {
      facts.merge(std::move(more));
      collector.add(piece, std::move(steps));
    };
  });
  std::future<Table> ops =
      std::async(std::launch::async, [&] { return ops_table(summary.ops, GroupBy::name, "self_ns"); });
  const AllSteps steps = std::move(collector).finish();
  settle_device_time(facts.lines);
  JsonAnswer json(trace.quality, JsonAnswer::Layout::compact);
  json.put("page", "trace");
  put_cautions(json, trace.quality);
  json.put("title", name.title);
  json.put("producer", summary.producer);
  json.put("duration_ns", summary.duration_ns);
  json.put("ranks", summary.ranks.size());
  json.put("has_device", summary.steps.has_device);
  json.put("follows_warmup", summary.ops_follow_warmup);
  put_findings(json, summary, name.arguments);
  std::vector<StepStatistics> labels = summary.steps.statistics();
  labels.resize(std::min<size_t>(labels.size(), 8));
  json.put("labels", step_statistics_table(labels));
  std::vector<StepStatistics> detailed = summary.steps.statistics(WhichSteps::detailed);
  detailed.resize(std::min<size_t>(detailed.size(), 8));
  json.put("split_labels",
           step_statistics_table(detailed.empty() || summary.steps.splits_light_steps ? labels : detailed));
  json.put_list("sampling", sampling_remarks(trace.quality));
  DeviceUse devices;
  for (const RankSummary& rank : summary.ranks) {
    for (const DeviceUse& use : rank.devices) devices.merge(use);
  }
  json.put("device_busy", devices.span_ns > 0 ? Cell(static_cast<double>(devices.busy_ns) /
                                                     static_cast<double>(devices.span_ns))
                                              : Cell());
  put_request_chart(json, summary.requests, steps);
  put_table(json, "latencies", latencies_table(summary.requests));
  put_step_bars(json, steps);
  put_timelines(json, trace, steps);
  put_flame(json, "flame", facts.calls);
  put_flame(json, "stack_flame", calls_of_stacks(facts.lines));
  json.put("is_sampled", facts.lines.is_sampled);
  put_table(json, "own_lines", lines_table(facts.lines, {.only_own = true}));
  put_table(json, "functions", lines_table(facts.lines, {.by_function = true}));
  if (!steps.rows.empty()) put_table(json, "path", path_table(facts.path));
  json.put("path_rank", trace.ranks.front().rank);
  const PagePredictions predictions = replays.get();
  put_table(json, "whatif", predictions.table);
  json.put("whatif_refusal", predictions.refusal);
  // A page is the same wherever it is made, so it measures no CPU.
  const Peaks peaks = peaks_of_devices(facts.roofline);
  put_table(json, "roofline", roofline_table(facts.roofline, peaks));
  json.put("roofline_remarks", peaks.rates.empty()
                                   ? "`opscope roofline` measures this machine's peaks, or takes another's."
                                   : roofline_remarks(facts.roofline, peaks));
  put_heat_map(json, summary, steps);
  put_memory(json, summary);
  put_table(json, "devices", device_use_table(summary));
  put_table(json, "ops", ops.get());
  put_table(json, "layers", largest_layers_table(facts.layers, kMostPageRows));
  put_table(json, "tasks", tasks_table(summary.tasks, GroupBy::name));
  return {page_around(std::move(json).finish()), std::move(summary)};
}

std::string diff_page(const Diff& diff) {
  JsonAnswer json(diff.result.quality, JsonAnswer::Layout::compact);
  json.put("page", "diff");
  put_cautions(json, diff.result.quality);
  put_diff(json, diff, kMostPageRows);
  return page_around(std::move(json).finish());
}

}  // namespace opscope
