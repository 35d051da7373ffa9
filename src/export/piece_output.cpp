#include "export/piece_output.hpp"

#include <condition_variable>
#include <mutex>

namespace opscope {
namespace {

// Ends a piece that was waiting for one that failed. The failure's own error is the one to give.
struct Abandoned {};

}  // namespace

// Lets the pieces through one at a time, in their order.
class PieceOutput::Turns {
 public:
  bool has_come(size_t piece) {
    const std::lock_guard lock(mutex_);
    return next_ == piece;
  }

  // Throws if another piece has failed.
  void wait(size_t piece) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return next_ == piece || is_abandoned_; });
    if (is_abandoned_) throw Abandoned{};
  }

  void pass() {
    const std::lock_guard lock(mutex_);
    ++next_;
    changed_.notify_all();
  }

  void abandon() {
    const std::lock_guard lock(mutex_);
    is_abandoned_ = true;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t next_ = 0;
  bool is_abandoned_ = false;
};

void PieceOutput::in_turn(const std::function<void()>& work) {
  preparing_.wait(number_);
  work();
  preparing_.pass();
  had_its_turn_ = true;
}

void PieceOutput::flush(bool is_last) {
  const size_t most_held = std::max<size_t>(128 / usable_cores(), 2);
  if (!bytes.empty()) held_.push_back(file_.encode(bytes));
  bytes.clear();
  if (!is_last && held_.size() < most_held && !writing_.has_come(number_)) return;
  writing_.wait(number_);
  for (const std::string& part : held_) file_.write_encoded(part);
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
