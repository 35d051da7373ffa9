#include <fmt/format.h>

#include "analysis/pieces.hpp"
#include "analysis/scopes/call_tree.hpp"
#include "base/error.hpp"
#include "export/export_file.hpp"
#include "export/exports.hpp"
#include "report/terminal.hpp"

namespace opscope {

Exported export_folded(const Trace& trace, const std::string& path, bool by_device_time) {
  const CallTree tree =
      merged(trace, [](const Tables& tables) { return analyse_calls(tables, self_times(tables)); });
  std::vector<std::string> names;
  names.reserve(tree.frames.size());
  for (const CallTree::Frame& frame : tree.frames) {
    std::ranges::replace(names.emplace_back(frame.name.empty() ? "(unnamed)" : printable(frame.name)), ';',
                         ':');
  }
  ExportFile file(path);
  Exported exported{.noun = "stack"};
  std::string text;
  std::vector<std::string_view> stack;
  for (size_t at = 1; at < tree.frames.size(); ++at) {
    const CallTree::Frame& frame = tree.frames[at];
    if (frame.is_task != by_device_time || frame.self_ns == 0) continue;
    stack.clear();
    for (size_t up = at; up != 0; up = tree.frames[up].parent) stack.push_back(names[up]);
    text += fmt::format("{} {}\n", fmt::join(stack.rbegin(), stack.rend(), ";"), frame.self_ns);
    ++exported.count;
    if (text.size() >= (1 << 20)) file.write(std::exchange(text, {}));
  }
  if (exported.count == 0) {
    throw Error(by_device_time ? "the trace has no device tasks; leave out --weight device"
                               : "the trace has no host scopes; try --weight device");
  }
  file.write(text);
  exported.bytes = file.commit();
  return exported;
}

}  // namespace opscope
