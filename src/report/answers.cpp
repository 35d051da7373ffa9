#include "report/answers.hpp"

#include "analysis/pieces.hpp"
#include "report/predict/path_report.hpp"
#include "report/predict/roofline_report.hpp"
#include "report/predict/whatif_report.hpp"
#include "report/requests/requests_report.hpp"
#include "report/stacks/lines_report.hpp"
#include "report/verbs/kinds_report.hpp"
#include "report/verbs/layers_report.hpp"
#include "report/verbs/memory_report.hpp"
#include "report/verbs/nodes_report.hpp"
#include "report/verbs/ops_report.hpp"
#include "report/verbs/ranks_report.hpp"
#include "report/verbs/status_report.hpp"
#include "report/verbs/steps_report.hpp"
#include "report/verbs/summary_report.hpp"
#include "report/verbs/tasks_report.hpp"

namespace opscope {
namespace {

using Of = Question::Of;

GroupBy grouping_named(std::string_view by) {
  return by == "shape" ? GroupBy::shape : by == "geometry" ? GroupBy::geometry : GroupBy::name;
}

std::string write_ops(const Question& question, const Facts& facts, const Quality& quality,
                      const Output& output) {
  std::string key = question.sort;
  std::ranges::replace(key, '-', '_');
  if (!key.empty() && key != "count") key += "_ns";
  if (question.by == "module") return report_layers(facts.layers, key, quality, output);
  if (question.by == "node") return report_nodes(facts.nodes, key, quality, output);
  if (key.empty()) key = "self_ns";
  return question.by == "kind"
             ? report_kinds(facts.summary.ops, key, quality, output)
             : report_ops(facts.summary.ops, grouping_named(question.by), key, quality, output);
}

int64_t duration_of(const RequestDetail& detail) {
  return detail.request ? detail.request->duration_ns() : -1;
}

template <typename Row>
void sort_by_rank(std::vector<Row>& rows) {
  std::ranges::stable_sort(rows, {}, &Row::rank);
}

}  // namespace

WhichThreads threads_named(std::string_view word) {
  return word == "all" ? WhichThreads::all : word == "steps" ? WhichThreads::steps : WhichThreads::working;
}

Facts Facts::of_all(std::vector<Facts> others) {
  Facts all;
  std::vector<SummaryFacts> summaries;
  for (Facts& other : others) {
    summaries.push_back(std::move(other.summary));
    all.layers.merge(std::move(other.layers));
    all.nodes.merge(std::move(other.nodes));
    all.steps.merge(std::move(other.steps));
    all.memory.merge(std::move(other.memory));
    all.stages.merge(std::move(other.stages));
    if (all.rank_count == 0 || other.path.rank < all.path.rank) all.path = std::move(other.path);
    all.rank_count += other.rank_count;
    std::ranges::move(other.excerpts, std::back_inserter(all.excerpts));
    all.roofline.merge(std::move(other.roofline));
    if (duration_of(other.request) > duration_of(all.request)) all.request = std::move(other.request);
  }
  sort_by_rank(all.excerpts);
  all.summary = SummaryFacts::of_all(std::move(summaries));
  sort_by_rank(all.steps.rows), sort_by_rank(all.steps.unfinished), sort_by_rank(all.memory.uses);
  sort_by_rank(all.stages.points), sort_by_rank(all.stages.costs), sort_by_rank(all.stages.launches);
  return all;
}

Facts gather_facts(const Trace& trace, const Question& question) {
  if (question.of == Of::summary) return {summary_facts(trace)};
  Facts facts{{.extent = extent_of(trace)}};
  const GroupBy by = grouping_named(question.by);
  if (question.of == Of::ops && question.by == "module") {
    facts.layers = merged(trace, analyse_layers);
  } else if (question.of == Of::ops && question.by == "node") {
    facts.nodes = merged(trace, analyse_nodes);
  } else if (question.of == Of::ops) {
    facts.summary.ops = merged(
        trace, [&](const Tables& tables) { return analyse_ops(tables, by, INT64_MIN, Flops::estimated); });
  } else if (question.of == Of::tasks) {
    facts.summary.tasks = merged(trace, [&](const Tables& tables) { return analyse_tasks(tables, by); });
  } else if (question.of == Of::steps) {
    facts.steps = merged(trace, analyse_steps);
  } else if (question.of == Of::memory) {
    facts.memory = follow_memory(trace);
  } else if (question.of == Of::lines) {
    facts.summary.lines = merged(trace, [&](const Tables& tables, const Tables& rank) {
      return analyse_lines(tables, rank, question.threads);
    });
  } else if (question.of == Of::ranks) {
    facts.summary.ranks = per_rank(trace, rank_facts);
  } else if (question.of == Of::path) {
    facts.path = path_of_first_rank(trace, path_grouping_named(question.by));
    facts.rank_count = trace.ranks.size();
  } else if (question.of == Of::whatif) {
    facts.excerpts = excerpts_of(trace, {&question.scenario, 1}, Explain::yes);
    const auto has_collectives = [](const Excerpt& excerpt) { return !excerpt.collectives.empty(); };
    if (std::ranges::any_of(facts.excerpts, has_collectives))
      facts.summary.ranks = per_rank(trace, rank_facts);
  } else if (question.of == Of::roofline) {
    facts.roofline =
        merged(trace, [](const Tables& tables, const Tables& rank) { return roofline_facts(tables, rank); });
  } else if (question.of == Of::requests) {
    facts.summary.requests = merged(trace, analyse_requests);
    facts.summary.requests.settle();
    if (!question.request.empty())
      facts.request = detail_of_request(trace, facts.summary.requests, question.request);
  } else {
    facts.stages = merged(whole_ranks_of(trace),
                          [&](const Tables& tables) { return analyse_stages(tables, question.resets); });
  }
  return facts;
}

std::string write_answer(const Question& question, Facts facts, const Subject& subject,
                         const Output& output) {
  const Quality& quality = subject.quality;
  const std::string sampling = output.format == Format::table ? sampled_text(quality, output.terminal) : "";
  switch (question.of) {
    case Of::summary:
      return report_summary(conclude(std::move(facts.summary), quality, subject.look), subject.name, quality,
                            output);
    case Of::ops:
      return write_ops(question, facts, quality, output) + sampling;
    case Of::tasks:
      return report_tasks(facts.summary.tasks, grouping_named(question.by), question.with_counters, quality,
                          output) +
             sampling;
    case Of::steps:
      return report_steps(facts.steps, quality, output) + sampling;
    case Of::memory:
      return report_memory(facts.memory.uses, facts.summary.extent.start_ns, quality, output);
    case Of::ranks:
      return report_ranks(analyse_ranks(facts.summary.ranks), quality, output) + sampling;
    case Of::lines:
      return report_lines(std::move(facts.summary.lines),
                          {question.by == "function", question.only_own,
                           (question.sort.empty() ? "self" : question.sort) + "_ns"},
                          quality, output);
    case Of::path:
      return report_path(facts.path, facts.rank_count, quality, output) + sampling;
    case Of::whatif:
      return report_whatif(question.scenario,
                           predict(facts.excerpts, facts.summary.ranks, {&question.scenario, 1})[0], quality,
                           output) +
             sampling;
    case Of::roofline:
      return report_roofline(facts.roofline, peaks_for(facts.roofline, question.peaks), quality, output) +
             sampling;
    case Of::requests:
      facts.summary.requests.settle();
      return question.request.empty()
                 ? report_requests(facts.summary.requests, quality, output)
                 : report_request(facts.request, facts.summary.requests, question.request, quality, output);
    case Of::stages:
      break;
  }
  return report_stages(facts.stages, question.by, question.detail, quality, output);
}

std::string answer(const Trace& trace, const Question& question, const Output& output,
                   const TraceName& name) {
  return write_answer(question, gather_facts(trace, question), {trace.quality, name, second_look_at(trace)},
                      output);
}

std::string answer_status(const Trace& trace, const Output& output) {
  return report_status(analyse_status(trace), trace.quality, output);
}

}  // namespace opscope
