#include "questions.hpp"

#include <stdexcept>

#include "base/text.hpp"

namespace opscope {

Question question_of(const std::vector<std::string>& words) {
  using Of = Question::Of;
  const std::string& verb = words.at(0);
  if (verb == "ops") return {Of::ops, words.at(1), words.at(2)};
  if (verb == "tasks") return {Of::tasks, words.at(1)};
  if (verb == "lines") {
    return {.of = Of::lines,
            .by = words.at(1),
            .sort = words.at(2),
            .threads = threads_named(words.at(3)),
            .only_own = !words.at(4).empty()};
  }
  if (verb == "requests") return {.of = Of::requests, .request = words.at(1)};
  if (verb == "path") return {Of::path, words.at(1)};
  if (verb == "roofline") return {.of = Of::roofline, .peaks = parse_peaks(std::span(words).subspan(1))};
  if (verb == "whatif") {
    const std::vector<std::string> withouts(words.at(1).empty() ? 0 : 1, words[1]);
    return {.of = Of::whatif, .scenario = parse_scenario(std::span(words).subspan(2), withouts)};
  }
  if (verb == "stages") {
    return {.of = Of::stages,
            .by = words.at(1),
            .detail = words.at(2).empty() ? StageDetail::grouped : StageDetail::each,
            .resets = words.at(3).empty() ? Resets::heeded : Resets::ignored};
  }
  if (verb == "steps") return {Of::steps};
  if (verb == "ranks") return {Of::ranks};
  if (verb == "memory") return {Of::memory};
  if (verb == "summary") return {Of::summary};
  throw std::invalid_argument("there is no question '" + verb + "'");
}

Output output_for(bool as_json, size_t top) { return {as_json ? Format::json : Format::table, {}, top}; }

std::string with_warnings(const std::string& answer, const Quality& quality, const Output& output) {
  return to_valid_utf8(output.format == Format::json ? answer
                                                     : answer + quality_text(quality, output.terminal));
}

}  // namespace opscope
