// opscope/tables.h. It reads this process's own file as the command would, so it needs nothing of the
// recorder but that file's name.

#include <fcntl.h>
#include <fmt/format.h>
#include <opscope/opscope.h>
#include <opscope/tables.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "base/whole_file.hpp"
#include "import/native/recording_reader.hpp"
#include "model/join.hpp"
#include "questions/list.hpp"

namespace opscope {
namespace {

namespace fs = std::filesystem;

// A table is a question with its defaults, or one of these.
struct NamedTable {
  std::string_view name;
  const char *question, *keyword, *word;
};
constexpr NamedTable kNamedTables[] = {{"points", "stages", "table", "points"},
                                       {"costs", "stages", "table", "costs"},
                                       {"launches", "stages", "table", "launches"},
                                       {"kinds", "ops", "by", "kind"},
                                       {"nodes", "ops", "by", "node"},
                                       {"tasks", "tasks", "counters", "on"}};
constexpr std::string_view kFormats[] = {"table", "json", "csv"};

thread_local std::string last_error;

size_t index_among(std::string_view word, std::span<const std::string_view> words) {
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) throw Error(fmt::format("'{}' is none of {}", word, fmt::join(words, ", ")));
  return static_cast<size_t>(found - words.begin());
}

std::string own_file() {
  size_t length = 0;
  opscope_get_option("file", nullptr, 0, &length);
  std::string path(length, '\0');
  opscope_get_option("file", path.data(), path.size() + 1, nullptr);
  if (path.empty())
    throw Error("this process has recorded nothing; call opscope_init and opscope_start first");
  return path;
}

Trace read_own(const std::string& path) {
  Progress progress;
  std::vector<Tables> sources;
  sources.push_back(read_recording(path, progress, ReadBy::itself).tables);
  return join_ranks(std::move(sources));
}

std::vector<std::string_view> table_names() {
  std::vector<std::string_view> names;
  for_each_question([&](const auto& question) { names.emplace_back(question.kAbout.name); });
  for (const NamedTable& table : kNamedTables) {
    if (table.name != table.question) names.push_back(table.name);
  }
  return names;
}

Answer answer_for(std::string_view table, const Trace& trace) {
  const auto ask = [&](const auto& question) { return answer(question, trace); };
  const auto* const named = std::ranges::find(kNamedTables, table, &NamedTable::name);
  return named == std::end(kNamedTables)
             ? with_question<Answer>(std::string(table), {}, ask)
             : with_question<Answer>(named->question, {{named->keyword, {named->word}}}, ask);
}

// `status` is what a failure from here on means.
void write_table(std::string_view table, std::string_view format, const char* path, opscope_status& status) {
  status = OPSCOPE_ERROR_INVALID_ARGUMENT;
  index_among(table, table_names());
  const Output output{static_cast<Format>(index_among(format, kFormats)),
                      path == nullptr ? Terminal::behind(STDOUT_FILENO) : Terminal{.width = 200}};
  status = OPSCOPE_ERROR_NOT_INITIALIZED;
  const std::string file = own_file();
  status = OPSCOPE_ERROR_OUTPUT;
  const Trace trace = read_own(file);
  std::string text = answer_for(table, trace)(output);
  if (output.format == Format::table) text += quality_text(trace.quality, output.terminal);
  if (path == nullptr) {
    if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
    throw Error("cannot write to standard output: " + describe_errno(errno));
  }
  const std::string own_name =
      fmt::format("{}-rank{}-{}-{}.{}", table, *trace.ranks.front().rank, host_name(), getpid(),
                  output.format == Format::table ? "txt" : format);
  write_whole_file(fs::is_directory(path) ? fs::path(path) / own_name : fs::path(path), text);
}

}  // namespace
}  // namespace opscope

opscope_status opscope_write_table(const char* table, const char* format, const char* path) {
  const int kept_errno = errno;
  opscope_status status = OPSCOPE_ERROR_INTERNAL;
  try {
    try {
      opscope::write_table(table != nullptr ? table : "", format != nullptr ? format : "table", path, status);
      status = OPSCOPE_OK;
    } catch (const std::exception& error) {
      opscope::last_error = error.what();
    }
  } catch (const std::bad_alloc&) {
    status = OPSCOPE_ERROR_INTERNAL;
  }
  errno = kept_errno;
  return status;
}

const char* opscope_tables_last_error() { return opscope::last_error.c_str(); }
