// pprof's Profile message. The field numbers are those of its profile.proto.

#include <protozero/pbf_writer.hpp>

#include "analysis/durations.hpp"
#include "analysis/pieces.hpp"
#include "export/export_file.hpp"
#include "export/exports.hpp"
#include "export/stacks/thread_samples.hpp"

namespace opscope {
namespace {

class PprofWriter {
 public:
  explicit PprofWriter(const StackTree& tree) : tree_(tree) {}

  void add_sample_type(std::string_view type, std::string_view unit) {
    protozero::pbf_writer entry(profile_, kSampleType);
    entry.add_int64(1, text(type));
    entry.add_int64(2, text(unit));
  }

  void add_sample(const ThreadSamples::Thread& thread, const ThreadSamples::Run& run) {
    std::vector<uint64_t> locations;
    for (uint32_t node = run.node; node != 0; node = tree_.nodes[node].caller)
      locations.push_back(tree_.nodes[node].place);
    const std::array<int64_t, 3> values{run.count, is_waiting(run.state) ? 0 : run.duration_ns,
                                        run.duration_ns};
    protozero::pbf_writer sample(profile_, kSample);
    sample.add_packed_uint64(1, locations.begin(), locations.end());
    sample.add_packed_int64(2, values.begin(), values.end());
    for (const auto& [key, value] : {std::pair("rank", std::to_string(thread.rank)),
                                     {"pid", std::to_string(thread.pid)},
                                     {"thread", std::to_string(thread.tid)},
                                     {"state", std::string(kThreadStateNames[index_of(run.state)])}}) {
      protozero::pbf_writer label(sample, 3);
      label.add_int64(1, text(key));
      label.add_int64(2, text(value));
    }
  }

  std::string finish(Interval extent) && {
    for (uint32_t at = 1; at < tree_.places.size(); ++at) add_place(at);
    profile_.add_int64(kTime, extent.start_ns);
    profile_.add_int64(kDuration, extent.length_ns());
    for (const StringId id : strings_.ids())
      profile_.add_string(kString, strings_[id].data(), strings_[id].size());
    return std::move(bytes_);
  }

 private:
  enum Field : uint8_t {
    kSampleType = 1,
    kSample = 2,
    kLocation = 4,
    kFunction = 5,
    kString = 6,
    kTime = 9,
    kDuration = 10
  };

  int64_t text(std::string_view words) { return static_cast<int64_t>(strings_.intern(words)); }

  void add_place(uint32_t number) {
    const auto& [source, owner, function] = tree_.places[number];
    {
      protozero::pbf_writer location(profile_, kLocation);
      location.add_uint64(1, number);
      protozero::pbf_writer line(location, 4);
      line.add_uint64(1, function);
      line.add_int64(2, source.line);
    }
    if (function != number) return;
    protozero::pbf_writer entry(profile_, kFunction);
    entry.add_uint64(1, number);
    entry.add_int64(2, text(source.function));
    entry.add_int64(4, text(source.file));
    entry.add_int64(5, source.first_line);
  }

  const StackTree& tree_;
  StringPool strings_;
  std::string bytes_;
  protozero::pbf_writer profile_{bytes_};
};

}  // namespace

Exported export_pprof(const Trace& trace, const std::string& path) {
  const ThreadSamples samples = thread_samples_of(trace);
  PprofWriter writer(samples.tree);
  // pprof shows the last by default.
  writer.add_sample_type("samples", "count");
  writer.add_sample_type("running", "nanoseconds");
  writer.add_sample_type("wall", "nanoseconds");
  Exported exported{.noun = "stack"};
  for (const auto& [thread, runs] : samples.runs) {
    std::map<std::pair<uint32_t, ThreadState>, ThreadSamples::Run> sums;
    for (const ThreadSamples::Run& run : runs) {
      ThreadSamples::Run& sum =
          sums.try_emplace({run.node, run.state}, ThreadSamples::Run{run.node, run.state}).first->second;
      accumulate(sum.count, run.count);
      accumulate(sum.duration_ns, run.duration_ns);
    }
    for (const auto& entry : sums) writer.add_sample(thread, entry.second);
    exported.count += sums.size();
  }
  ExportFile file(path);
  file.write(std::move(writer).finish(extent_of(trace)));
  exported.bytes = file.commit();
  return exported;
}

}  // namespace opscope
