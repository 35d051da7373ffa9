// speedscope's own JSON, with a sampled profile for each thread.

#include <fmt/format.h>

#include "analysis/durations.hpp"
#include "export/export_file.hpp"
#include "export/exports.hpp"
#include "export/stacks/thread_samples.hpp"
#include "report/json.hpp"

namespace opscope {
namespace {

std::string speedscope_name(const ThreadSamples::Thread& thread) {
  return fmt::format("{}rank {}, process {}, thread {}", thread.is_helper ? "helper of " : "", thread.rank,
                     thread.pid, thread.tid);
}

}  // namespace

Exported export_speedscope(const Trace& trace, const std::string& path) {
  const ThreadSamples samples = thread_samples_of(trace);
  const StackTree& tree = samples.tree;
  std::vector<std::string> frames;
  std::vector<size_t> frame_of_place(tree.places.size());
  for (uint32_t at = 1; at < tree.places.size(); ++at) {
    const auto& [source, owner, function] = tree.places[at];
    frame_of_place[at] = function == at ? frames.size() : frame_of_place[function];
    if (function == at)
      frames.push_back(fmt::format(R"({{"name":{},"file":{},"line":{}}})", json_text(source.function),
                                   json_text(source.file), source.line));
  }
  ExportFile file(path);
  std::string text =
      fmt::format(R"({{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"opscope",)"
                  "\n"
                  R"("shared":{{"frames":[{}]}},"profiles":[)",
                  fmt::join(frames, ",\n"));
  Exported exported{.noun = "stack"};
  std::vector<size_t> stack;
  for (const auto& [thread, runs] : samples.runs) {
    text += fmt::format(
        "{}\n"
        R"({{"type":"sampled","name":{},"unit":"nanoseconds","samples":[)",
        exported.count > 0 ? "," : "", json_text(speedscope_name(thread)));
    std::vector<int64_t> weights_ns;
    int64_t all_ns = 0;
    for (const ThreadSamples::Run& run : runs) {
      stack.clear();
      for (uint32_t node = run.node; node != 0; node = tree.nodes[node].caller)
        stack.push_back(frame_of_place[tree.nodes[node].place]);
      text += fmt::format("{}\n[{}]", weights_ns.empty() ? "" : ",",
                          fmt::join(stack.rbegin(), stack.rend(), ","));
      weights_ns.push_back(run.duration_ns);
      accumulate(all_ns, run.duration_ns);
      if (text.size() >= (1 << 20)) file.write(std::exchange(text, {}));
    }
    text +=
        fmt::format(R"(],"weights":[{}],"startValue":0,"endValue":{}}})", fmt::join(weights_ns, ","), all_ns);
    exported.count += runs.size();
  }
  file.write(text + "]}\n");
  exported.bytes = file.commit();
  return exported;
}

}  // namespace opscope
