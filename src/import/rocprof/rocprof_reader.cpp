#include "import/rocprof/rocprof_reader.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "import/input.hpp"
#include "import/input_ranks.hpp"
#include "import/rocprof/csv_tables.hpp"
#include "import/rocprof/json_results.hpp"
#include "import/rocprof/rocpd.hpp"
#include "import/text_match.hpp"

namespace opscope {
namespace rocprof {
namespace {

enum class Form : uint8_t { database, json, tables, other };

struct OutputFile {
  InputFile file;
  Form form = Form::other;
  CsvKind kind = CsvKind::other;
};

void find_form(OutputFile& output) {
  const InputFile& file = output.file;
  if (file.database) {
    if (is_rocpd(*file.database)) output.form = Form::database;
  } else if (contains(std::string_view(file.head).substr(0, 256), kJsonMark)) {
    output.form = Form::json;
  } else if (const csv::Table table(bytes_from(file.head), is_rocprof_header); table.has_header()) {
    output.form = Form::tables;
    output.kind = kind_of_csv(table.header());
  }
}

// One process's files differ only in a word and in their endings. Nothing, if the name has no such word.
std::optional<std::string> name_of_process(const std::filesystem::path& path) {
  std::string name = path.filename();
  for (const std::string_view ending : {".gz", ".zst", ".csv", ".json", ".db"}) {
    if (name.ends_with(ending)) name.resize(name.size() - ending.size());
  }
  for (const std::string_view word :
       {"results", "agent_info", "kernel_trace", "memory_copy_trace", "_api_trace"}) {
    const size_t at = name.rfind(word);
    if (at == std::string::npos) continue;
    const size_t start = word.front() == '_' && at > 0 ? name.rfind('_', at - 1) + 1 : at;
    return name.substr(0, start) + '*' + name.substr(at + word.size());
  }
  return std::nullopt;
}

// Tables that were given other names are of one process if no two in their directory are of a kind.
std::map<std::filesystem::path, std::vector<OutputFile>> by_process(std::vector<OutputFile> outputs) {
  const auto is_renamed_table = [](const OutputFile& output) {
    return output.form == Form::tables && !name_of_process(output.file.path);
  };
  std::set<std::pair<std::filesystem::path, CsvKind>> seen;
  std::set<std::filesystem::path> crowded;
  for (const OutputFile& output : outputs) {
    const std::filesystem::path folder = output.file.path.parent_path();
    if (is_renamed_table(output) && !seen.emplace(folder, output.kind).second) crowded.insert(folder);
  }
  std::map<std::filesystem::path, std::vector<OutputFile>> groups;
  for (OutputFile& output : outputs) {
    const std::filesystem::path path = output.file.path, folder = path.parent_path();
    const bool joins = is_renamed_table(output) && !crowded.contains(folder);
    groups[folder / name_of_process(path).value_or(joins ? "" : path.filename())].push_back(
        std::move(output));
  }
  return groups;
}

std::vector<Tables> identified(std::vector<Tables> processes, const std::filesystem::path& path) {
  if (std::ranges::all_of(processes, [](const Tables& at) { return at.quality.events == 0; })) {
    const bool is_cut = !processes.empty() && !processes.back().quality.complete;
    throw Error(is_cut ? processes.back().quality.notes.front() + ", and no event is left; copy it again"
                       : path.string() + ": it holds no timed events; run rocprofv3 with --runtime-trace");
  }
  for (Tables& process : processes) {
    identify_worker(process, path);
    if (processes.size() > 1) process.rank.reset();
  }
  return processes;
}

ReadJob json_job(const InputFile& file) {
  return {file.path, file.stored_bytes, [path = file.path](Progress& progress) {
            InputStream input(path, &progress);
            std::vector<Tables> processes = read_json_results(path, input.read_rest());
            if (!processes.empty() && !input.damage().empty())
              processes.back().quality.mark_incomplete(input.damage());
            return identified(std::move(processes), path);
          }};
}

ReadJob tables_job(const std::vector<OutputFile>& outputs) {
  ReadJob job{outputs.back().file.path};
  Portion portion;
  for (const OutputFile& output : outputs) {
    portion.files.push_back(output.file.path);
    job.stored_bytes += output.file.stored_bytes;
  }
  job.split = [portion](TracePlan& /*plan*/) { return std::vector{portion}; };
  job.read = [paths = portion.files](Progress& progress) {
    CsvTables tables;
    for (const std::string& path : paths) {
      InputStream input(path, &progress);
      csv::Table table([&](std::span<char> into) { return input.read(into); }, is_rocprof_header);
      tables.add(path, table);
      if (!input.damage().empty()) tables.quality().mark_incomplete(input.damage());
    }
    std::vector<Tables> processes;
    processes.push_back(std::move(tables).finish());
    return identified(std::move(processes), paths.back());
  };
  return job;
}

}  // namespace
}  // namespace rocprof

std::vector<ReadJob> claim_rocprof_files(std::vector<InputFile>& files) {
  using rocprof::Form;
  using rocprof::OutputFile;
  std::vector<OutputFile> claimed;
  for (InputFile& file : std::exchange(files, {})) {
    OutputFile output{std::move(file)};
    rocprof::find_form(output);
    if (output.form == Form::other) {
      files.push_back(std::move(output.file));
    } else {
      claimed.push_back(std::move(output));
    }
  }
  std::vector<ReadJob> jobs;
  auto processes = rocprof::by_process(std::move(claimed));
  for (auto& [name, outputs] : processes) {
    const auto sort_of = [](const OutputFile& output) { return std::pair(output.form, output.kind); };
    std::ranges::stable_sort(outputs, {}, sort_of);
    // A table may lie beside a compressed copy of itself.
    std::set<std::string> names;
    std::erase_if(outputs, [&](const OutputFile& output) {
      const std::string own = output.file.path.filename();
      return output.form == Form::tables && !names.insert(own.substr(0, own.rfind(".csv"))).second;
    });
    const OutputFile& first = outputs.front();
    if (first.form == Form::database) {
      jobs.push_back(database::database_job(first.file, rocprof::open_rocpd, processes.size() == 1));
    } else if (first.form == Form::json) {
      jobs.push_back(rocprof::json_job(first.file));
    } else if (outputs.back().kind != rocprof::CsvKind::agents || first.file.named) {
      jobs.push_back(rocprof::tables_job(outputs));
    }
  }
  return jobs;
}

}  // namespace opscope
