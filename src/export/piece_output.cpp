#include "export/piece_output.hpp"

#include <isa-l/igzip_lib.h>

#include <memory>

#include "base/error.hpp"

namespace opscope {
namespace {

// Ends a piece that was waiting for one that failed. The failure's own error is the one to give.
struct Abandoned {};

}  // namespace

// Each call makes a gzip member of its own.
std::string ExportFile::compressed(std::string_view bytes) {
  const auto stream = std::make_unique<isal_zstream>();
  std::vector<uint8_t> work(ISAL_DEF_LVL1_DEFAULT);
  std::string packed(bytes.size() + bytes.size() / 16 + 1024, '\0');
  isal_deflate_stateless_init(stream.get());
  stream->gzip_flag = IGZIP_GZIP;
  stream->level = 1;
  stream->level_buf = work.data();
  stream->level_buf_size = static_cast<uint32_t>(work.size());
  stream->end_of_stream = 1;
  stream->next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(bytes.data()));
  stream->avail_in = static_cast<uint32_t>(bytes.size());
  stream->next_out = reinterpret_cast<uint8_t*>(packed.data());
  stream->avail_out = static_cast<uint32_t>(packed.size());
  if (isal_deflate_stateless(stream.get()) != COMP_OK) throw Error("the output could not be compressed");
  packed.resize(stream->total_out);
  return packed;
}

uint64_t ExportFile::commit() {
  file_.commit();
  return file_.size();
}

bool Turns::has_come(size_t piece) {
  const std::lock_guard lock(mutex_);
  return next_ == piece;
}

void Turns::wait(size_t piece) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return next_ == piece || is_abandoned_; });
  if (is_abandoned_) throw Abandoned{};
}

void Turns::pass() {
  const std::lock_guard lock(mutex_);
  ++next_;
  changed_.notify_all();
}

void Turns::abandon() {
  const std::lock_guard lock(mutex_);
  is_abandoned_ = true;
  changed_.notify_all();
}

void PieceOutput::in_turn(const std::function<void()>& work) {
  preparing_.wait(number_);
  work();
  preparing_.pass();
  had_its_turn_ = true;
}

void PieceOutput::flush(bool is_last) {
  const size_t most_held = std::max<size_t>(128 / usable_cores(), 2);
  if (!bytes.empty()) held_.push_back(file_.is_gzip_ ? ExportFile::compressed(bytes) : bytes);
  bytes.clear();
  if (!is_last && held_.size() < most_held && !writing_.has_come(number_)) return;
  writing_.wait(number_);
  for (const std::string& part : held_) file_.file_.write(part);
  held_.clear();
}

void PieceOutput::write_all(std::span<const Piece> pieces, ExportFile& file, const Encode& encode) {
  Turns preparing, writing;
  parallel_for(pieces.size(), [&](size_t at) {
    try {
      PieceOutput output(at, file, preparing, writing);
      pieces[at].with_tables([&](const Tables& tables) { encode(pieces[at], tables, output); });
      if (!output.had_its_turn_) output.in_turn([] {});
      output.flush(true);
      writing.pass();
    } catch (const Abandoned&) {
      return;
    } catch (...) {
      preparing.abandon();
      writing.abandon();
      throw;
    }
  });
}

}  // namespace opscope
