#pragma once

#include "analysis/summary.hpp"

namespace opscope {

// A finding in words.
struct FindingText {
  std::string message;  // what is wrong, and what it costs
  std::string evidence;
  std::string advice;
  std::string command;  // that shows more
  std::string gain;     // empty where none was predicted
};

// `trace` stands for the trace in commands.
FindingText describe(const Finding& finding, const Summary& summary, std::string_view trace);

// Between backticks. In Markdown, two with nothing between them would begin a span and not end it.
std::string quoted(std::string_view name);

// As "data time", or "the layer `Net.fc` on the device".
std::string work_text(const StepProfile::Key& key);

}  // namespace opscope
