// opscope._reader: opens traces, and gives the command's answers and the tables.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrow_stream.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "base/whole_file.hpp"
#include "export/exports.hpp"
#include "export/stored_tables.hpp"
#include "format/directory.hpp"
#include "import/live_trace.hpp"
#include "import/read_trace.hpp"
#include "questions.hpp"
#include "questions/summary/summary_report.hpp"
#include "report/selection_text.hpp"
#include "views/page/page.hpp"
#include "views/status/status_report.hpp"

namespace nb = nanobind;

namespace opscope {
namespace {

using Paths = std::vector<std::string>;

struct OpenTrace {
  Paths paths;
  TraceName name;
  std::shared_ptr<const Trace> trace;
};

OpenTrace open_trace(const std::vector<nb::bytes>& given, const std::string& ranks, const std::string& steps,
                     const std::string& time, const std::string& step_scope) {
  OpenTrace open;
  for (const nb::bytes& path : given) open.paths.emplace_back(text_of(path));
  const nb::gil_scoped_release unlocked;
  if (!open.paths.empty()) open.name = name_trace(open.paths, step_scope);
  const Selection selection = parse_selection({ranks, steps, time, step_scope});
  Progress progress;
  Trace trace = read_trace({open.paths.begin(), open.paths.end()}, progress, steps_to_read(selection));
  try {
    select(trace, selection);
  } catch (const Error& error) {
    throw Error(open.name.title + ": " + error.what());
  }
  open.trace = std::make_shared<const Trace>(std::move(trace));
  return open;
}

KeptAnswer ask(const OpenTrace& open, const Asking& asking) {
  const nb::gil_scoped_release unlocked;
  return with_question<KeptAnswer>(asking.first, asking.second, [&](const auto& question) {
    return KeptAnswer{answer(question, *open.trace, open.name), question.kAbout.top, open.trace->quality};
  });
}

// Of the job as it is now.
KeptAnswer ask_status(const OpenTrace& open) {
  const nb::gil_scoped_release unlocked;
  const Trace trace = LiveTrace({open.paths.begin(), open.paths.end()}).read();
  return {answer_of(analyse_status(trace), {trace.quality}, report_status), About().top};
}

void write_export(const OpenTrace& open, const nb::bytes& path, const std::string& format,
                  const std::string& table, const std::string& weight) {
  const ExportRequest request{format, text_of(path), table, weight};
  const nb::gil_scoped_release unlocked;
  check_not_input(request.path, open.paths);
  export_trace(*open.trace, request);
}

void write_page(const OpenTrace& open, const nb::bytes& given) {
  const std::string path = text_of(given);
  const nb::gil_scoped_release unlocked;
  check_not_input(path, open.paths);
  write_whole_file(path, trace_page(*open.trace, open.name).html);
}

void write_tables(const OpenTrace& open, const nb::bytes& given) {
  const std::string path = text_of(given);
  const nb::gil_scoped_release unlocked;
  check_not_input(path, open.paths);
  store_tables(*open.trace, path);
}

Diff compare(const std::vector<const OpenTrace*>& base, const std::vector<const OpenTrace*>& other,
             bool are_paired, std::optional<double> fail_above) {
  const nb::gil_scoped_release unlocked;
  std::array<std::vector<RunProfile>, 2> profiles;
  std::array<Paths, 2> titles;
  for (const size_t side : {0, 1}) {
    for (const OpenTrace* open : side == 0 ? base : other) {
      profiles[side].push_back(profile_run(*open->trace));
      titles[side].push_back(open->name.title);
    }
  }
  const DiffOptions options{are_paired, fail_above};
  return {compare_runs(profiles[0], profiles[1], options), options, name_trace(titles[0]).title,
          name_trace(titles[1]).title};
}

std::string diff_text(const Diff& diff, const std::string& format, size_t top) {
  if (format == "html") return to_valid_utf8(diff_page(diff));
  if (format == "markdown") return to_valid_utf8(diff_markdown(diff, top));
  return to_valid_utf8(report_diff(diff, {format == "json" ? Format::json : Format::table, {}, top}));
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
  format::claim_directory(text_of(directory), shared_id.empty() ? std::to_string(random_id()) : shared_id,
                          true);
  if (shared_id.empty()) format::release_empty_directory(text_of(directory));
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
      .def("ask", ask)
      .def("status", ask_status)
      .def("stream", stream_of)
      .def("export", write_export)
      .def("convert", write_tables)
      .def("report", write_page);
  nb::class_<Diff>(module, "Comparison").def("text", diff_text);
  module.def("compare", compare, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("write_file",
             [](const nb::bytes& path, const std::string& text) { write_whole_file(text_of(path), text); });
  bind_questions(module);
  bind_shares(module);
  module.def("open_trace", open_trace);
  module.def("remove_other_trace", remove_other_trace);
}
