// opscope._reader: opens traces, and gives the command's answers and the tables.

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrow_stream.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "export/tagged_data.hpp"
#include "format/directory.hpp"
#include "import/live_trace.hpp"
#include "import/read_trace.hpp"
#include "report/answers.hpp"
#include "report/selection_text.hpp"
#include "report/summary_report.hpp"

namespace nb = nanobind;

namespace opscope {
namespace {

using Paths = std::vector<std::filesystem::path>;

// Paths come as bytes, as not every one is valid UTF-8.
std::string path_of(const nb::bytes& path) { return {path.c_str(), path.size()}; }

struct OpenTrace {
  Paths paths;
  std::shared_ptr<const Trace> trace;

  std::string title() const {
    return paths.size() == 1
               ? paths.front().string()
               : concat(paths.front().string(), " and ", std::to_string(paths.size() - 1), " more");
  }
};

OpenTrace open_trace(const std::vector<nb::bytes>& given, const std::string& ranks, const std::string& steps,
                     const std::string& time, const std::string& step_scope) {
  OpenTrace open;
  for (const nb::bytes& path : given) open.paths.emplace_back(path_of(path));
  const nb::gil_scoped_release unlocked;
  const Selection selection = parse_selection({ranks, steps, time, step_scope});
  Progress progress;
  Trace trace = read_trace(open.paths, progress);
  try {
    select(trace, selection);
  } catch (const Error& error) {
    throw Error(open.title() + ": " + error.what());
  }
  open.trace = std::make_shared<const Trace>(std::move(trace));
  return open;
}

// The package has checked the words.
std::string ask(const OpenTrace& open, const Trace& trace, const std::string& verb,
                const std::vector<std::string>& words, const Output& output) {
  if (verb == "summary") return report_summary(summarise(trace), open.title(), trace.quality, output);
  if (verb == "ops") return answer_ops(trace, words.at(0), words.at(1), output);
  if (verb == "tasks") return answer_tasks(trace, grouping_named(words.at(0)), true, output);
  if (verb == "steps") return answer_steps(trace, output);
  if (verb == "ranks") return answer_ranks(trace, output);
  if (verb == "memory") return answer_memory(trace, output);
  if (verb == "status") return answer_status(trace, output);
  return answer_stages(trace, words.at(0), words.at(1).empty() ? StageDetail::grouped : StageDetail::each,
                       words.at(2).empty() ? Resets::heeded : Resets::ignored, output);
}

std::string answer(const OpenTrace& open, const std::string& verb, const std::vector<std::string>& words,
                   bool as_json, size_t top) {
  const nb::gil_scoped_release unlocked;
  const Output output{as_json ? Format::json : Format::table, {}, top};
  const std::string text = ask(open, *open.trace, verb, words, output);
  return to_valid_utf8(
      as_json || verb == "status" ? text : text + quality_text(open.trace->quality, output.terminal));
}

OpenTrace look_again(const OpenTrace& open) {
  const nb::gil_scoped_release unlocked;
  return {open.paths, std::make_shared<const Trace>(LiveTrace(open.paths).read())};
}

nb::capsule stream_of(const OpenTrace& open, const std::string& table) {
  return {new ArrowArrayStream(arrow_stream(open.trace, table)), "arrow_array_stream",
          [](void* pointer) noexcept {
            auto* const stream = static_cast<ArrowArrayStream*>(pointer);
            if (stream->release != nullptr) stream->release(stream);
            delete stream;
          }};
}

// The ranks of a job each ask, and only the first finds another job's trace.
void remove_other_trace(const nb::bytes& directory, const std::string& job_id, const std::string& options) {
  Settings().set_json(options);  // nothing is removed for a recording that will be refused
  const std::string shared_id = !job_id.empty() ? job_id : launcher_job_id().value_or("");
  format::claim_directory(path_of(directory), shared_id.empty() ? std::to_string(random_id()) : shared_id,
                          true);
  if (shared_id.empty()) format::release_empty_directory(path_of(directory));
}

void raise_as_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::runtime_error& error) {
    PyErr_SetString(nb::module_::import_("opscope._recorder").attr("Error").ptr(),
                    to_valid_utf8(error.what()).c_str());
  }
}

}  // namespace
}  // namespace opscope

NB_MODULE(_reader, module) {
  using namespace opscope;
  nb::set_leak_warnings(false);
  nb::register_exception_translator(raise_as_error);
  nb::class_<OpenTrace>(module, "OpenTrace")
      .def("answer", answer)
      .def("look_again", look_again)
      .def("stream", stream_of)
      .def("export_data", [](const OpenTrace& open, const nb::bytes& directory) {
        export_tagged_data(*open.trace, path_of(directory));
      });
  module.def("open_trace", open_trace);
  module.def("remove_other_trace", remove_other_trace);
}
