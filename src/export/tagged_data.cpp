#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/pieces.hpp"
#include "base/error.hpp"
#include "base/file.hpp"
#include "export/exports.hpp"
#include "export/whole_directory.hpp"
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

Exported fill(const Trace& trace, const fs::path& directory) {
  Exported exported{.noun = "file"};
  Table index{{{"rank"}, {"device"}, {"tag"}, {"time_ns"}, {"file"}, {"offset"}, {"bytes"}}, {}};
  bool has_any = false;
  const auto write_rank = [&](const Tables& tables) {
    has_any = has_any || !tables.data.empty();
    std::vector<const TaggedData*> reports;
    reports.reserve(tables.data.size());
    for (const TaggedData& data : tables.data) reports.push_back(&data);
    std::ranges::stable_sort(reports, {}, &TaggedData::time_ns);
    std::map<std::pair<int32_t, StringId>, std::pair<std::string, uint64_t>> files;
    for (const TaggedData* data : reports) {
      if (data->excluded) continue;
      auto& [name, size] = files[{data->device, data->tag}];
      if (name.empty())
        name = file_name(*tables.rank, data->device, tables.strings[data->tag], exported.count++);
      write_at(directory / name, size, data->bytes);
      index.rows.push_back({*tables.rank, data->device, tables.strings[data->tag], data->time_ns, name, size,
                            data->bytes.size()});
      size += data->bytes.size();
      exported.bytes += data->bytes.size();
    }
  };
  for (const Piece& rank : whole_ranks_of(trace)) rank.with_tables(write_rank);
  if (!has_any) throw Error("the trace holds no tagged data; a back end gives that to opscope_report_data");
  write_at(directory / "index.csv", 0, to_csv(index));
  return exported;
}

}  // namespace

Exported export_tagged_data(const Trace& trace, const std::string& path) {
  Exported exported;
  write_whole_directory(path, [&](const fs::path& scratch) { exported = fill(trace, scratch); });
  return exported;
}

}  // namespace opscope
