#include "export/tagged_data.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/file.hpp"
#include "report/table.hpp"

namespace opscope {
namespace {

namespace fs = std::filesystem;

// A tag may hold any bytes, and two tags never give one name.
std::string file_name(int32_t rank, int32_t device, std::string_view tag, size_t number) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
  std::string safe;
  for (const char c : tag)
    safe += kPlain.find(c) != std::string_view::npos ? std::string(1, c) : fmt::format("%{:02X}", uint8_t(c));
  if (safe.size() > 200) safe = fmt::format("{}~{}", safe.substr(0, 200), number);
  return fmt::format("rank{}.device{}.{}", rank, device, safe);
}

void write_at(const fs::path& path, uint64_t offset, std::string_view bytes) {
  if (const int code = File::open(path, O_WRONLY | O_CREAT).write_at(offset, bytes)) {
    throw Error(path.string() + ": cannot write: " + describe_errno(code));
  }
}

ExportedData fill(const Trace& trace, const fs::path& directory) {
  ExportedData exported;
  Table index{{{"rank"}, {"device"}, {"tag"}, {"time_ns"}, {"file"}, {"offset"}, {"bytes"}}, {}};
  for (const Tables& tables : trace.ranks) {
    std::vector<const TaggedData*> reports;
    reports.reserve(tables.data.size());
    for (const TaggedData& data : tables.data) reports.push_back(&data);
    std::ranges::stable_sort(reports, {}, &TaggedData::time_ns);
    std::map<std::pair<int32_t, StringId>, std::pair<std::string, uint64_t>> files;
    for (const TaggedData* data : reports) {
      if (data->excluded) continue;
      auto& [name, size] = files[{data->device, data->tag}];
      if (name.empty())
        name = file_name(*tables.rank, data->device, tables.strings[data->tag], exported.files++);
      write_at(directory / name, size, data->bytes);
      index.rows.push_back({*tables.rank, data->device, tables.strings[data->tag], data->time_ns, name, size,
                            data->bytes.size()});
      size += data->bytes.size();
      exported.bytes += data->bytes.size();
    }
  }
  write_at(directory / "index.csv", 0, to_csv(index));
  return exported;
}

}  // namespace

ExportedData export_tagged_data(const Trace& trace, const fs::path& directory) {
  const fs::path target = directory.has_filename() ? directory : directory.parent_path();
  const fs::path scratch = fmt::format("{}.{}.part", target.string(), getpid());
  std::error_code error;
  if (fs::exists(target, error) && !(fs::is_directory(target, error) && fs::is_empty(target, error))) {
    throw Error(target.string() + ": it exists already; give a new or empty directory");
  }
  if (!fs::create_directories(scratch, error)) {
    throw Error(target.string() +
                ": cannot make the directory: " + describe_errno(error ? error.value() : EEXIST));
  }
  try {
    const ExportedData exported = fill(trace, scratch);
    fs::rename(scratch, target);
    return exported;
  } catch (...) {
    fs::remove_all(scratch, error);
    throw;
  }
}

}  // namespace opscope
