#pragma once

#include <algorithm>
#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "analysis/summary.hpp"
#include "report/output.hpp"
#include "report/selection_text.hpp"

// What a question about a trace provides. list.hpp lists the questions.
namespace opscope {

struct About {
  const char *name, *purpose, *examples;
  size_t top = 25;  // rows in a text table
};

// A question names each of its parameters here once. The command makes a flag of it, and Python a keyword.
class Parameters {
 public:
  struct Name {
    Name(const char* of_both) : flag(of_both), keyword(of_both) {}
    Name(const char* of_flag, const char* of_keyword) : flag(of_flag), keyword(of_keyword) {}

    std::string flag, keyword;  // with _ between words
  };

  virtual ~Parameters() = default;
  // The value that `into` has now, if any, is the default.
  virtual void choice(const Name& name, const std::vector<std::string>& choices, std::string& into,
                      const std::string& help) = 0;
  virtual void flag(const Name& name, bool& into, const std::string& help) = 0;
  virtual void text(const Name& name, const std::string& placeholder, std::string& into,
                    const std::string& help) = 0;
  virtual void repeated(const Name& name, const std::string& placeholder, std::vector<std::string>& into,
                        const std::string& help) = 0;
};

// The trace that was asked, which may be on other machines.
struct Subject {
  const Quality& quality;
  TraceName name;
  SecondLook look;
};

// It can be written in any form, as often as wanted, with no more analysis.
using Answer = std::function<std::string(const Output&)>;

// `Facts` is what some ranks say: plain data, which an executor's workers send as it is. Each of the facts
// given to merge() is of other ranks. A question may also have check(), which throws Error for parameters
// that make no sense before a trace is read.
template <typename Type>
concept Question = requires(Type question, Parameters& parameters, const Trace& trace, const Subject& subject,
                            typename Type::Facts facts, std::vector<typename Type::Facts> all) {
  { Type::kAbout } -> std::convertible_to<About>;
  question.declare(parameters);
  { question.gather(trace) } -> std::same_as<typename Type::Facts>;
  { Type::merge(std::move(all)) } -> std::same_as<typename Type::Facts>;
  { question.conclude(std::move(facts), subject) } -> std::same_as<Answer>;
};

template <Question Asked>
void check_parameters(const Asked& question) {
  if constexpr (requires { question.check(); }) question.check();
}

template <Question Asked>
Answer answer(const Asked& question, const Trace& trace, const TraceName& name = {}) {
  return question.conclude(question.gather(trace), {trace.quality, name, second_look_at(trace)});
}

// For merge(), where the facts have one of their own.
template <typename Facts>
Facts merge_each(std::vector<Facts> all) {
  Facts merged;
  for (Facts& facts : all) merged.merge(std::move(facts));
  return merged;
}

// For merge(), where the facts are rows of ranks.
template <typename Row, typename RankOf>
std::vector<Row> join_by_rank(std::vector<std::vector<Row>> all, RankOf rank_of) {
  std::vector<Row> rows;
  for (std::vector<Row>& some : all) std::ranges::move(some, std::back_inserter(rows));
  std::ranges::stable_sort(rows, {}, rank_of);
  return rows;
}

// For conclude(). The answer keeps the result, and calls write(result, quality, output).
template <typename Result, typename Write>
Answer answer_of(Result result, const Subject& subject, Write write) {
  return [kept = std::make_shared<const Result>(std::move(result)), quality = subject.quality,
          write](const Output& output) { return write(*kept, quality, output); };
}

// For an answer that counts operators or tasks. Its text ends with what light mode left out of them.
Answer with_sampling(Answer answer, const Subject& subject);

// Parameters as Python and libopscope_tables give them. A flag is on if it has a word.
using Keywords = std::vector<std::pair<std::string, std::vector<std::string>>>;
// Throws Error for a keyword that `declare` does not name, or a word that is none of its choices.
void set_keywords(const Keywords& keywords, const std::function<void(Parameters&)>& declare);

}  // namespace opscope
