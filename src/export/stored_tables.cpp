#include "export/stored_tables.hpp"

#include "analysis/pieces.hpp"
#include "base/error.hpp"
#include "base/whole_file.hpp"
#include "format/bytes.hpp"
#include "format/trace_writer.hpp"
#include "model/row_codec.hpp"
#include "model/stored_columns.hpp"

namespace opscope {
namespace {

class FieldWriter {
 public:
  explicit FieldWriter(std::string& bytes) : out_(bytes) {}

  void field(const std::string& text) { out_.text(text); }
  void field(double value) { out_.real(value); }
  template <typename Value>
  void field(Value value) {
    out_.signed_number(stored_value(value));
  }

 private:
  format::ByteWriter<std::string> out_;
};

// The blocks of one rank, or of the trace as a whole.
class Section {
 public:
  explicit Section(int64_t place) : place_(place) {}

  void add(std::string_view name, std::string_view bytes) {
    constexpr size_t kSliceBytes = 4 << 20;
    for (; !bytes.empty(); bytes.remove_prefix(std::min(bytes.size(), kSliceBytes)))
      add_block(name, bytes.substr(0, kSliceBytes));
  }

  std::string finish() && {
    add_block(format::kLastStream, {});
    return std::move(blocks_);
  }

 private:
  void add_block(std::string_view name, std::string_view slice) {
    std::string title;
    format::ByteWriter(title).text(name);
    const std::string_view pieces[] = {title, slice};
    blocks_ += maker_.make({.type = format::BlockType::tables}, {pieces}, place_, ++serial_);
  }

  uint64_t place_;
  uint32_t serial_ = 0;
  format::BlockMaker maker_;
  std::string blocks_;
};

template <typename Fill>
std::string fields_of(Fill fill) {
  std::string bytes;
  FieldWriter writer(bytes);
  const RowCodec codec(writer);
  fill(codec);
  return bytes;
}

void add_columns(const Tables& tables, Section& section) {
  for_each_stored_column(
      tables, [&](std::string_view name, const auto& column, Coding coding, const auto& starts_ns) {
        std::string bytes;
        format::ByteWriter out(bytes);
        int64_t previous = 0;
        for (const auto id : column.ids()) {
          const int64_t value = stored_value(column[id]);
          const uint64_t base = base_of(coding, index_of(id), std::exchange(previous, value), starts_ns[id]);
          out.signed_number(coding == Coding::from_row && value < 0 ? 0 : static_cast<int64_t>(value - base));
        }
        section.add(name, bytes);
      });
}

std::string blocks_of(const Tables& tables, const Tables& rank, int64_t place) {
  Section section(place);
  RankHead head{*rank.rank,  rank.world_size,      rank.producer,       rank.start_ns,
                rank.end_ns, tables.scopes.size(), tables.tasks.size(), rank.kinds.registered(),
                rank.quality};
  section.add("head", fields_of([&](auto& codec) { head.for_each_field(codec); }));
  std::string bytes;
  for (const StringId id : tables.strings.ids()) format::ByteWriter(bytes).text(tables.strings[id]);
  section.add("strings", bytes);
  add_columns(tables, section);
  for_each_small_table(
      [&](std::string_view name, const auto& rows) {
        bytes.clear();
        for (auto row : rows)
          format::ByteWriter(bytes).text(fields_of([&](auto& codec) { for_each_field(row, codec); }));
        section.add(name, bytes);
      },
      tables);
  return std::move(section).finish();
}

std::string first_blocks(const Trace& trace) {
  // What the ranks do not say themselves. A rank that was left out takes its events and losses along.
  Quality of_files{.complete = trace.quality.complete, .notes = trace.quality.notes};
  Quality of_ranks;
  for (const Tables& rank : trace.ranks) of_ranks.merge(rank.quality);
  of_files.notes.erase(of_files.notes.begin(), std::ranges::mismatch(of_files.notes, of_ranks.notes).in1);
  Section section(0);
  section.add("trace", fields_of([&](auto& codec) {
                codec.count(trace.ranks.size());
                for (const Tables& rank : trace.ranks) codec.count(*rank.rank);
                for_each_quality_field(of_files, codec);
              }));
  return std::move(section).finish();
}

}  // namespace

void check_tables_name(const std::string& path) {
  if (!path.ends_with(format::kTablesSuffix))
    throw Error("give the file to write a name that ends in " + std::string(format::kTablesSuffix));
}

uint64_t store_tables(const Trace& trace, const std::string& path) {
  check_tables_name(path);
  if (std::ranges::any_of(trace.ranks, [](const Tables& rank) { return rank.stretches.size() > 1; }))
    throw Error("the trace is a long recording, which is in opscope's format already; read it as it is");
  WholeFile file(path);
  file.write(format::bytes_of(format::make_file_header(0, 0)));
  file.write(first_blocks(trace));
  fold_pieces(
      whole_ranks_of(trace),
      [&](const Tables& tables, const Tables& rank) {
        return blocks_of(tables, rank, &rank - trace.ranks.data() + 1);
      },
      [&](const Piece& /*piece*/, const std::string& blocks) { file.write(blocks); });
  file.commit();
  return file.size();
}

}  // namespace opscope
