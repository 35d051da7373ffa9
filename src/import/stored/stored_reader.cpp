#include "import/stored/stored_reader.hpp"

#include <fmt/format.h>

#include <map>

#include "base/error.hpp"
#include "format/bytes.hpp"
#include "format/trace_file.hpp"
#include "import/stored/read_numbers.hpp"
#include "model/row_codec.hpp"
#include "model/stored_columns.hpp"

namespace opscope {
namespace {

using Blocks = std::vector<format::TraceFile::Block>;
using Streams = std::map<std::string, std::string, std::less<>>;

class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : in_(bytes) {}

  void field(std::string& text) { text = in_.text(); }
  void field(double& value) { value = in_.real(); }
  template <typename Value>
  void field(Value& value) {
    value = value_from_stored<Value>(in_.signed_number());
  }
  size_t most_left() const { return in_.rest().size(); }

 private:
  format::ByteReader in_;
};

template <typename Take>
void read_fields(std::string_view bytes, Take take) {
  FieldReader reader(bytes);
  const RowCodec codec(reader);
  take(codec);
}

// Nothing unless all of the section's blocks are there and whole.
std::optional<Streams> read_streams(const std::string& path, const Blocks& blocks) {
  format::TraceFile file(path);
  Streams streams;
  std::string payload;
  uint32_t serial = 0;
  for (const format::TraceFile::Block& block : blocks) {
    if (block.header.serial != ++serial || !file.read_payload(block, payload)) break;
    format::ByteReader in(payload);
    const std::string name(in.text());
    if (name == format::kLastStream) return streams;
    streams[name] += in.rest();
  }
  return std::nullopt;
}

template <Coding kCoding, typename Value>
[[gnu::flatten]] void read_column(std::string_view bytes, std::span<Value> column, const int64_t* starts_ns) {
  int64_t value = 0;
  Value* const values = column.data();
  read_numbers(bytes, column.size(), [&](size_t row, auto number) {
    // A short one stays short, so that the compiler can do many at once.
    using Signed = std::conditional_t<sizeof number == sizeof value, int64_t, int32_t>;
    const Signed stored = static_cast<Signed>(number >> 1) ^ -static_cast<Signed>(number & 1U);
    value = kCoding == Coding::from_row && stored == 0
                ? -1
                : static_cast<int64_t>(base_of(kCoding, row, value, starts_ns[row]) + int64_t{stored});
    values[row] = value_from_stored<Value>(value);
  });
}

void read_columns(const RankHead& head, Streams& streams, Tables& tables) {
  tables.scopes.start_ns.resize(head.scopes, 0);
  tables.tasks.start_ns.resize(head.tasks, 0);
  tables.tasks.excluded.resize(head.tasks, 0);
  for_each_stored_column(tables, [&]<typename Column>(std::string_view name, Column& column, Coding coding,
                                                      const auto& starts_ns) {
    const std::string bytes = std::move(streams[std::string(name)]);
    column.resize(starts_ns.size());
    using Value = typename Column::value_type;
    const auto read = coding == Coding::from_previous ? read_column<Coding::from_previous, Value>
                      : coding == Coding::from_start  ? read_column<Coding::from_start, Value>
                      : coding == Coding::from_row    ? read_column<Coding::from_row, Value>
                                                      : read_column<Coding::plain, Value>;
    read(bytes, column, starts_ns.data());
  });
}

bool are_columns_sound(const Tables& tables) {
  const auto is_range = [](int64_t start_ns, int64_t end_ns) {
    return start_ns > -kTimeLimitNs && start_ns <= end_ns && end_ns < kTimeLimitNs;
  };
  const auto are_texts = [&](StringId name, StringId shape) {
    return index_of(std::max(name, shape)) < tables.strings.size();
  };
  const ScopeTable& scopes = tables.scopes;
  // With no branch, so that the compiler does many rows at once. Rows fit 32 bits, and `none` + 1 is 0.
  const auto texts = static_cast<uint32_t>(tables.strings.size()),
             threads = static_cast<uint32_t>(tables.threads.size());
  uint32_t faults = 0;
  for (size_t row = 0, rows = scopes.size(); row < rows; ++row) {
    const auto value = [row](const auto& column) { return static_cast<uint32_t>(column.data()[row]); };
    faults |= static_cast<uint32_t>(value(scopes.name) >= texts) |
              static_cast<uint32_t>(value(scopes.shape) >= texts) |
              static_cast<uint32_t>(value(scopes.thread) >= threads) |
              static_cast<uint32_t>(value(scopes.parent) + 1 > static_cast<uint32_t>(row));
  }
  if (faults != 0) return false;
  for (const ScopeId id : scopes.ids()) {
    if (!is_range(scopes.start_ns[id], scopes.end_ns[id])) return false;
  }
  for (const TaskId id : tables.tasks.ids()) {
    const TaskRow row = tables.tasks.row(id);
    if (!is_range(row.start_ns, row.end_ns) || !are_texts(row.name, row.shape) ||
        row.task_class > TaskClass::memory || row.bytes < kUnknown ||
        (row.launch != ScopeId::none && index_of(row.launch) >= tables.scopes.size()))
      return false;
  }
  return is_range(tables.start_ns, tables.end_ns);
}

// Analyses take it that no event lies outside the extent, which the head only claims.
void widen_extent(Tables& tables) {
  Interval extent{tables.start_ns, tables.end_ns};
  const auto cover = [&](int64_t start_ns, int64_t end_ns) {
    extent = {std::min(extent.start_ns, start_ns), std::max(extent.end_ns, end_ns)};
  };
  for (const ScopeId id : tables.scopes.ids()) cover(tables.scopes.start_ns[id], tables.scopes.end_ns[id]);
  for (const TaskId id : tables.tasks.ids()) cover(tables.tasks.start_ns[id], tables.tasks.end_ns[id]);
  for (const StepRow& row : tables.steps) {
    cover(row.start_ns, row.end_ns);
    if (row.device_times) cover(row.device_times->start_ns, row.device_times->end_ns);
  }
  tables.start_ns = extent.start_ns;
  tables.end_ns = extent.end_ns;
}

enum class Columns : bool { left_out, read };

std::optional<Tables> tables_of(Streams streams, Columns columns) {
  RankHead head;
  read_fields(streams["head"], [&](auto& codec) { head.for_each_field(codec); });
  Tables tables{.rank = head.rank,
                .world_size = head.world_size,
                .producer = head.producer,
                .quality = head.quality,
                .start_ns = head.start_ns,
                .end_ns = head.end_ns};
  for (const std::string& kind : head.kinds) tables.kinds.intern(kind);
  for (format::ByteReader in(streams["strings"]); !in.empty();) tables.strings.intern(in.text());
  for_each_small_table(
      [&](std::string_view name, auto& rows) {
        for (format::ByteReader in(streams[std::string(name)]); !in.empty();)
          read_fields(in.text(), [&](auto& codec) { for_each_field(rows.emplace_back(), codec); });
      },
      tables);
  if (head.rank < 0 || head.scopes > streams["scopes.start"].size() ||
      head.tasks > streams["tasks.start"].size())
    return std::nullopt;
  if (columns == Columns::read) read_columns(head, streams, tables);
  tables.has_other_tasks = tables.tasks.size() < head.tasks;
  if (!are_columns_sound(tables) || !remove_broken_rows(tables, head.scopes, head.tasks)) return std::nullopt;
  widen_extent(tables);
  return tables;
}

// What a file's first section says.
struct Contents {
  std::vector<int32_t> ranks;
  Quality quality;
};

Contents contents_of(const std::string& path, const Blocks& blocks) {
  std::optional<Streams> streams = read_streams(path, blocks);
  if (!streams) throw Error(path + ": it is cut or damaged; copy or convert it again");
  Contents contents;
  read_fields((*streams)["trace"], [&](auto& codec) {
    contents.ranks.resize(codec.count(0));
    for (int32_t& rank : contents.ranks) codec(rank);
    for_each_quality_field(contents.quality, codec);
  });
  if (contents.ranks.empty()) throw Error(path + ": it holds no rank; convert the trace again");
  return contents;
}

void add_jobs(const std::string& path, std::vector<ReadJob>& jobs) {
  std::map<uint64_t, Blocks> sections;
  for (const format::TraceFile::Block& block : format::TraceFile(path).find_blocks())
    sections[block.header.events_before].push_back(block);
  Contents contents = contents_of(path, sections[0]);
  for (size_t place = 0; place < contents.ranks.size(); ++place) {
    ReadJob& job = jobs.emplace_back(ReadJob{.path = path, .part = place});
    for (const format::TraceFile::Block& block : sections[place + 1])
      job.stored_bytes += block.end() - block.offset;
    job.of_files = std::exchange(contents.quality, {});
    const auto read = [path, blocks = std::move(sections[place + 1]), rank = contents.ranks[place],
                       bytes = job.stored_bytes](Columns columns, Progress& progress) {
      std::optional<Streams> streams = read_streams(path, blocks);
      std::optional<Tables> tables = streams ? tables_of(std::move(*streams), columns) : std::nullopt;
      if (!tables)
        throw Error(fmt::format("{}: rank {} is cut or damaged in it; copy or convert it again", path, rank));
      progress.done_bytes += bytes;
      std::vector<Tables> sources;
      sources.push_back(std::move(*tables));
      return sources;
    };
    job.read = std::bind_front(read, Columns::read);
    job.skim = std::bind_front(read, Columns::left_out);
  }
}

bool holds_tables(const InputFile& file) {
  constexpr size_t kTypeAt = sizeof(format::FileHeader) + offsetof(format::BlockHeader, contents);
  return file.path.extension() == format::kTablesSuffix ||
         (file.head.starts_with(format::kFileMagic) && file.head.size() > kTypeAt &&
          file.head[kTypeAt] == static_cast<char>(format::BlockType::tables) &&
          file.path.extension() != format::kTraceSuffix);
}

}  // namespace

std::vector<ReadJob> claim_stored_files(std::vector<InputFile>& files) {
  std::vector<ReadJob> jobs;
  std::erase_if(files, [&](const InputFile& file) {
    if (!holds_tables(file)) return false;
    try {
      add_jobs(file.path, jobs);
    } catch (const Error& error) {
      jobs.push_back({.path = file.path,
                      .read = [why = std::string(error.what())](
                                  Progress& /*progress*/) -> std::vector<Tables> { throw Error(why); }});
    }
    return true;
  });
  return jobs;
}

}  // namespace opscope
