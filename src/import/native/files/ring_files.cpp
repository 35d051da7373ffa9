#include "import/native/files/ring_files.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "format/file_names.hpp"
#include "model/packed/row_packing.hpp"

namespace opscope {

template struct RowPage<format::StepEnd>;

namespace {

std::optional<format::TraceFile> open_if_there(const std::string& path) {
  try {
    return format::TraceFile(path);
  } catch (const Error&) {
    if (access(path.c_str(), F_OK) == 0) throw;
    return std::nullopt;
  }
}

}  // namespace

RingFiles::RingFiles(const std::string& stem, std::optional<uint64_t> recording_id, bool has_head)
    : recording_id_(recording_id) {
  // An open file cannot vanish, and descriptors are few. So the newest stay open, and the rest are opened
  // again.
  constexpr size_t kMostOpen = 48;
  const std::vector<format::ListedFile> rings = format::list_parts(stem, format::kRingSuffix);
  if (has_head) add_head(concat(stem, format::kTraceSuffix));
  for (size_t at = 0; at < rings.size(); ++at)
    add_part(rings[at].path, at + 1 == rings.size(), at + kMostOpen >= rings.size());
  for (const format::ListedFile& kept : format::list_parts(stem, format::kKeptSuffix))
    add_part(kept.path, true, false);
  // After the rings: a step has its row before its ring goes.
  read_steps(concat(stem, format::kStepsSuffix));

  const auto place = [](const Block& block) {
    return std::pair(block.header.events_before, block.header.serial);
  };
  std::ranges::stable_sort(blocks_, {}, place);
  blocks_.erase(std::unique(blocks_.begin(), blocks_.end(),
                            [&](const Block& a, const Block& b) { return place(a) == place(b); }),
                blocks_.end());
  for (const Block& block : blocks_) clock_pairs_.push_back(block.header.contents.clock);
}

void RingFiles::add_head(const std::string& path) {
  format::TraceFile file(path);
  for (const format::TraceFile::Block& block : file.find_blocks()) {
    if (block.header.contents.type == format::BlockType::events && block.header.serial != 0)
      blocks_.push_back({block, parts_.size()});
  }
  parts_.push_back({path, std::move(file)});
}

void RingFiles::add_part(const std::string& path, bool may_be_cut, bool stays_open) {
  std::optional<format::TraceFile> file = open_if_there(path);
  if (!file || (recording_id_ && file->recording_id().value_or(*recording_id_) != recording_id_)) return;
  const uint64_t bytes = file->size();
  uint64_t whole_bytes = sizeof(format::FileHeader);
  for (const format::TraceFile::Block& block : file->find_blocks()) {
    is_damaged_ = is_damaged_ || block.offset != whole_bytes;
    if (block.end() > file->size()) break;
    blocks_.push_back({block, parts_.size()});
    whole_bytes = block.end();
  }
  // A block that was being written at a kill is in the pool too.
  is_damaged_ = is_damaged_ || (whole_bytes < bytes && !may_be_cut);
  parts_.push_back({path, stays_open ? std::move(file) : std::nullopt});
}

void RingFiles::read_steps(const std::string& path) {
  std::optional<format::TraceFile> file = open_if_there(path);
  if (!file) return;
  std::string payload;
  for (const format::TraceFile::Block& block : file->find_blocks()) {
    if (!file->read_payload(block, payload)) {
      is_damaged_ = is_damaged_ || block.end() <= file->size();
      continue;
    }
    clock_pairs_.push_back(block.header.contents.clock);
    format::for_each_record(payload, [&](format::RecordType type, format::ByteReader in) {
      if (type != format::RecordType::step_rows) return;
      std::vector<format::StepEnd> rows;
      steps_thinned_to_ = std::max(steps_thinned_to_, read_step_rows(in, rows));
      for (const format::StepEnd& row : rows) steps_.push_back(row);
    });
  }
}

bool RingFiles::read_payload(const Block& block, std::string& payload,
                             const format::SketchSuffices& suffices) {
  Part& part = parts_[block.file];
  if (!part.file) {
    if (reopened_) parts_[*reopened_].file.reset();
    reopened_ = block.file;
    part.file = open_if_there(part.path);
  }
  return part.file && part.file->read_payload(block, payload, suffices);
}

std::shared_ptr<const format::BlockSource> RingFiles::source_of(const Block& block, bool may_go) {
  // The oldest go first.
  constexpr size_t kMostHeld = 16;
  Part& part = parts_[block.file];
  if (!part.source) {
    const bool is_held = may_go && held_++ < kMostHeld;
    part.source = std::make_shared<const format::BlockSource>(
        format::BlockSource{part.path, is_held ? File::duplicate(part.file->file().fd()) : File()});
  }
  return part.source;
}

bool RingFiles::has_gone(const Block& block) const { return !parts_[block.file].file; }

}  // namespace opscope
