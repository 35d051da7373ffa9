#pragma once

#include <optional>

#include "analysis/stacks/stack_tree.hpp"
#include "report/json.hpp"

namespace opscope {

// "train.py:41"
std::string place_text(const Source& source);
// "compute_bleu (train.py:41)"
std::string frame_text(const Source& source);

// Gives the text of lines, from files that are still as they were when they ran.
class SourceLines {
 public:
  std::optional<std::string> text_of(const Source& source);

 private:
  std::map<std::pair<std::string, uint64_t>, std::vector<std::string>> files_;
};

// `file`, `line` and `function`, into the object that is open.
void put_source(JsonAnswer& json, const Source& source);
void put_stack(JsonAnswer& json, const std::vector<Source>& stack);

}  // namespace opscope
