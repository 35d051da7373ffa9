#pragma once

#include "analysis/predict/path.hpp"
#include "analysis/requests/request_detail.hpp"
#include "analysis/scopes/layers.hpp"
#include "analysis/scopes/nodes.hpp"
#include "analysis/summary.hpp"
#include "report/output.hpp"
#include "report/selection_text.hpp"
#include "report/verbs/stages_report.hpp"

// Each verb's question, asked of all ranks and written out. The command, libopscope_tables and the Python
// package share them.
namespace opscope {

struct Question {
  enum class Of : uint8_t {
    summary,
    ops,
    tasks,
    steps,
    memory,
    ranks,
    stages,
    lines,
    path,
    whatif,
    roofline,
    requests
  };

  Of of = Of::summary;
  // For ops, "name", "shape", "module", "kind" or "node"; for tasks, "name", "shape" or "geometry"; for
  // stages, the table; for lines, "line" or "function"; for path, "name", "operator", "function" or "kind".
  std::string by = "name";
  std::string sort;  // a word of --sort, or empty for the default
  bool with_counters = false;
  StageDetail detail = StageDetail::grouped;
  Resets resets = Resets::heeded;
  WhichThreads threads = WhichThreads::working;
  bool only_own = false;
  Scenario scenario;
  Peaks peaks;
  std::string request;  // the name of one to look at
};

// Of "working", "steps" or "all".
WhichThreads threads_named(std::string_view word);

// What some ranks say to a question. Only the members that it needs are filled.
struct Facts {
  SummaryFacts
      summary;  // its extent, ranks, operators, tasks, lines and requests serve the other questions too
  LayersResult layers;
  NodesResult nodes;
  StepsResult steps;
  MemoryResult memory;
  StagesResult stages;
  PathResult path;  // of the first rank
  uint64_t rank_count = 0;
  std::vector<Excerpt> excerpts;
  RooflineFacts roofline;
  RequestDetail request;

  // Each of the others has its own ranks.
  static Facts of_all(std::vector<Facts> others);
};

Facts gather_facts(const Trace& trace, const Question& question);

struct Subject {
  const Quality& quality;
  TraceName name;  // these two are for a summary
  SecondLook look;
};

std::string write_answer(const Question& question, Facts facts, const Subject& subject, const Output& output);

std::string answer(const Trace& trace, const Question& question, const Output& output,
                   const TraceName& name = {});
std::string answer_status(const Trace& trace, const Output& output);

}  // namespace opscope
