#pragma once

#include <tuple>

#include "base/error.hpp"
#include "questions/lines/question.hpp"
#include "questions/memory/question.hpp"
#include "questions/ops/question.hpp"
#include "questions/path/question.hpp"
#include "questions/ranks/question.hpp"
#include "questions/requests/question.hpp"
#include "questions/roofline/question.hpp"
#include "questions/stages/question.hpp"
#include "questions/steps/question.hpp"
#include "questions/summary/question.hpp"
#include "questions/tasks/question.hpp"
#include "questions/whatif/question.hpp"

namespace opscope {

// The command's verbs and their completion, Python, executors and libopscope_tables all go by this list.
using Questions = std::tuple<SummaryQuestion, LinesQuestion, OpsQuestion, TasksQuestion, StepsQuestion,
                             RanksQuestion, RequestsQuestion, PathQuestion, WhatifQuestion, RooflineQuestion,
                             MemoryQuestion, StagesQuestion>;

// Calls visit(a question with its defaults).
template <typename Visit>
void for_each_question(Visit visit) {
  std::apply([&](Question auto... questions) { (visit(std::move(questions)), ...); }, Questions());
}

// Gives use(the question of that name, with its parameters set). Throws Error if there is none.
template <typename Result, typename Use>
Result with_question(const std::string& name, const Keywords& keywords, Use use) {
  std::optional<Result> result;
  for_each_question([&](auto question) {
    if (name != question.kAbout.name) return;
    set_keywords(keywords, [&](Parameters& parameters) { question.declare(parameters); });
    check_parameters(question);
    result = use(question);
  });
  if (!result) throw Error("there is no question '" + name + "'");
  return std::move(*result);
}

}  // namespace opscope
