#include "export/exports.hpp"

#include <filesystem>

#include "base/error.hpp"

namespace opscope {

void check_not_input(const std::string& path, std::span<const std::string> inputs) {
  namespace fs = std::filesystem;
  if (path == "-") return;
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(path, error), error);
  // No reader takes these for part of a trace.
  const fs::path suffix = target.extension();
  const bool is_harmless = suffix == ".html" || suffix == ".pftrace" || suffix == ".perfetto-trace" ||
                           suffix == ".folded" || suffix == ".pprof";
  for (const std::string& input : inputs) {
    if (fs::equivalent(target, input, error))
      throw Error(path + ": it is the trace that is being read; give another name");
    if (is_harmless || !fs::is_directory(input, error)) continue;
    // Among opscope's own files, others are passed over.
    const bool is_ours = fs::exists(fs::path(input) / "opscope.job", error) && !path.ends_with('/') &&
                         fs::equivalent(target.parent_path(), input, error);
    if (is_ours && suffix != ".opscope" && !fs::exists(target, error)) continue;
    for (fs::path up = target.parent_path(); up != up.parent_path(); up = up.parent_path()) {
      if (fs::equivalent(up, input, error))
        throw Error(path + ": it is inside the trace that is being read; write it elsewhere");
    }
  }
}

Exported export_trace(const Trace& trace, const ExportRequest& request) {
  if (request.path.ends_with('/') && request.format != "chrome" && request.format != "data")
    throw Error(request.path + ": " + request.format + " is one file; give a file's name");
  if (request.format == "perfetto") return export_perfetto(trace, request.path);
  if (request.format == "chrome") return export_chrome(trace, request.path);
  if (request.format == "csv") return export_csv(trace, request.path, request.table);
  if (request.format == "folded") return export_folded(trace, request.path, request.weight == "device");
  if (request.format == "pprof") return export_pprof(trace, request.path);
  if (request.format == "speedscope") return export_speedscope(trace, request.path);
  return export_tagged_data(trace, request.path);
}

}  // namespace opscope
