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

// Appends each report to the file of its rank, device and tag, a window at a time.
class DataFiles {
 public:
  explicit DataFiles(fs::path directory) : directory_(std::move(directory)), index_(to_csv(head_)) {}

  void add(const Tables& tables, int32_t rank) {
    std::vector<const TaggedData*> reports;
    for (const TaggedData& data : tables.data) {
      has_any_ = true;
      if (!data.excluded && tables.window.holds(data.time_ns)) reports.push_back(&data);
    }
    std::ranges::stable_sort(reports, {}, &TaggedData::time_ns);
    for (const TaggedData* data : reports) {
      const std::string_view tag = tables.strings[data->tag];
      auto& [name, size] = files_[{rank, data->device, std::string(tag)}];
      if (name.empty()) name = file_name(rank, data->device, tag, exported_.count++);
      write_at(directory_ / name, size, data->bytes);
      append_csv_row(index_, head_.fields,
                     {rank, data->device, tag, data->time_ns, name, size, data->bytes.size()});
      size += data->bytes.size();
      exported_.bytes += data->bytes.size();
    }
    write_at(directory_ / "index.csv", index_bytes_, index_);
    index_bytes_ += std::exchange(index_, {}).size();
  }

  Exported finish() const {
    if (!has_any_)
      throw Error("the trace holds no tagged data; a back end gives that to opscope_report_data");
    return exported_;
  }

 private:
  const Table head_{{{"rank"}, {"device"}, {"tag"}, {"time_ns"}, {"file"}, {"offset"}, {"bytes"}}, {}};
  fs::path directory_;
  std::map<std::tuple<int32_t, int32_t, std::string>, std::pair<std::string, uint64_t>> files_;
  std::string index_;  // what is not written yet
  uint64_t index_bytes_ = 0;
  Exported exported_{.noun = "file"};
  bool has_any_ = false;
};

Exported fill(const Trace& trace, const fs::path& directory) {
  DataFiles files(directory);
  for (const Piece& piece : all_pieces_of(trace))
    piece.with_tables([&](const Tables& tables) { files.add(tables, *piece.rank->rank); });
  return files.finish();
}

}  // namespace

Exported export_tagged_data(const Trace& trace, const std::string& path) {
  Exported exported;
  write_whole_directory(path, [&](const fs::path& scratch) { exported = fill(trace, scratch); });
  return exported;
}

}  // namespace opscope
