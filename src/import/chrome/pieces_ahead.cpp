#include "import/chrome/pieces_ahead.hpp"

#include <deque>
#include <exception>
#include <utility>

#include "import/chrome/event_decoder.hpp"

namespace opscope::chrome {

// Events whose text outlives them.
class EventBatch {
 public:
  void clear() {
    events_.clear();
    members_.clear();
    unescaped_.clear();
  }

  void add(const Event& event) {
    Event& added = events_.emplace_back(event);
    for (std::string_view* const text : {&added.name, &added.category}) {
      const auto at =
          reinterpret_cast<uintptr_t>(text->data()) - reinterpret_cast<uintptr_t>(event.json.data());
      if (at >= event.json.size() && !text->empty()) *text = unescaped_.emplace_back(*text);
    }
    members_.insert(members_.end(), event.args.begin(), event.args.end());
    members_.insert(members_.end(), event.others.begin(), event.others.end());
  }

  // The members have stopped moving.
  void close() {
    const JsonMember* next = members_.data();
    for (Event& event : events_) {
      for (std::span<const JsonMember>* const list : {&event.args, &event.others}) {
        *list = {next, list->size()};
        next += list->size();
      }
    }
  }

  std::span<const Event> events() const { return events_; }

 private:
  std::vector<Event> events_;
  std::vector<JsonMember> members_;
  std::deque<std::string> unescaped_;
};

struct PiecesAhead::Piece {
  uint64_t end() const { return offset + size; }
  char* text() { return bytes.data() + 1; }

  std::array<char, 2 * kPieceBytes + 2 + EventDecoder::kPaddingBytes> bytes;  // with the decoder's margins
  uint64_t offset = 0;
  size_t size = 0;
  size_t event_bytes = 0;  // up to the end of its last event; 0 unless it lies between two cuts
  bool is_last = false;
  std::exception_ptr failure;

  bool is_decoded = false;  // under the lock
  size_t clean_bytes = 0;
  EventBatch batch;
  Quality quality;
};

class PiecesAhead::Decoder final : EventHandler {
 public:
  void decode(Piece& piece) try {
    batch_ = &piece.batch;
    batch_->clear();
    piece.clean_bytes =
        piece.event_bytes == 0 ? 0 : decoder_.decode_clean({piece.bytes.data(), piece.event_bytes + 2}) - 1;
    batch_->close();
    piece.quality = std::exchange(quality_, {});
  } catch (...) {
    piece.failure = std::current_exception();
  }

 private:
  void on_event(const Event& event) override { batch_->add(event); }
  void on_metadata(std::string_view /*key*/, JsonValue /*value*/) override {}

  EventBatch* batch_ = nullptr;
  Quality quality_;
  EventDecoder decoder_{*this, quality_};
};

PiecesAhead::PiecesAhead(const ReadBytes& read, size_t helpers)
    : read_(read), decoder_(std::make_unique<Decoder>()) {
  for (std::unique_ptr<Piece>& piece : pieces_) piece = std::make_unique_for_overwrite<Piece>();
  helpers_.reserve(helpers);
  try {
    while (helpers_.size() < helpers) {
      helpers_.emplace_back([this, helpers, decoder = std::make_unique<Decoder>()] {
        for (Lock lock(mutex_); !stops_;) {
          if (!work(lock, *decoder, helpers)) change_.wait(lock);
        }
      });
    }
  } catch (const std::exception&) {
    // The parser's thread does their work.
  }
}

PiecesAhead::~PiecesAhead() {
  const Lock lock(mutex_);
  stops_ = true;
  change_.notify_all();
}

size_t PiecesAhead::read(std::span<char> into) {
  size_t count = 0;
  while (count < into.size()) {
    // The parser holds the text of a large event itself.
    if (being_read_ - first_ == kPieces / 2) release_first();
    Piece* const piece = wait_for(being_read_);
    if (piece == nullptr) break;
    const size_t taken = std::string_view(piece->text(), piece->size)
                             .copy(into.data() + count, into.size() - count, read_bytes_ - piece->offset);
    count += taken;
    read_bytes_ += taken;
    if (read_bytes_ == piece->end()) ++being_read_;
  }
  return count;
}

uint64_t PiecesAhead::next_cut(uint64_t offset) {
  for (at_cut_ = first_; at_cut_ <= being_read_; ++at_cut_) {
    const Piece* const piece = wait_for(at_cut_);
    if (piece == nullptr) break;
    if (piece->offset >= offset && piece->event_bytes > 0) return piece->offset;
    if (piece->offset < offset && at_cut_ == first_ && at_cut_ < being_read_) release_first();
  }
  return UINT64_MAX;
}

uint64_t PiecesAhead::give_events(EventHandler& handler, Quality& quality) {
  for (;; ++at_cut_) {
    const Piece& piece = *wait_for(at_cut_);
    while (first_ < at_cut_) release_first();
    for (const Event& event : piece.batch.events()) handler.on_event(event);
    events_ += piece.batch.events().size();
    quality.merge(piece.quality);
    // Only a comma and white space follow a piece's last event, and another piece follows those.
    if (piece.event_bytes > 0 && piece.clean_bytes == piece.event_bytes) continue;
    const uint64_t end = piece.offset + piece.clean_bytes;
    if (end > read_bytes_) {
      read_bytes_ = end;
      being_read_ = at_cut_;
    }
    return end;
  }
}

// Gives null for one past the last.
PiecesAhead::Piece* PiecesAhead::wait_for(size_t number) {
  Piece& piece = *pieces_[number % kPieces];
  for (Lock lock(mutex_); number >= next_to_fill_ || !piece.is_decoded;) {
    if (number >= next_to_fill_ && has_ended_) return nullptr;
    if (!work(lock, *decoder_, 0)) change_.wait(lock);
  }
  if (piece.failure) std::rethrow_exception(piece.failure);
  return &piece;
}

void PiecesAhead::release_first() {
  const Lock lock(mutex_);
  ++first_;
  change_.notify_one();
}

// Gives whether there was work. It reads until over `lead` pieces wait, so that others find some to decode.
bool PiecesAhead::work(Lock& lock, Decoder& decoder, size_t lead) {
  const size_t waiting = next_to_fill_ - next_to_decode_;
  const bool can_read = !is_reading_ && !has_ended_ && next_to_fill_ - first_ < kPieces;
  if (can_read && waiting <= lead) {
    Piece& piece = *pieces_[next_to_fill_ % kPieces];
    is_reading_ = true;
    piece.is_decoded = false;
    lock.unlock();
    fill(piece);
    lock.lock();
    is_reading_ = false;
    has_ended_ = piece.is_last;
    ++next_to_fill_;
  } else if (waiting > 0) {
    Piece& piece = *pieces_[next_to_decode_++ % kPieces];
    lock.unlock();
    decoder.decode(piece);
    lock.lock();
    piece.is_decoded = true;
  } else {
    return false;
  }
  change_.notify_all();
  return true;
}

void PiecesAhead::fill(Piece& piece) {
  piece.offset = filled_bytes_;
  piece.size = after_cut_.copy(piece.text(), after_cut_.size());
  piece.event_bytes = 0;
  piece.is_last = true;
  try {
    const size_t count = read_({piece.text() + piece.size, kPieceBytes});
    const std::string_view text(piece.text(), piece.size += count);
    std::fill_n(piece.text() + piece.size, EventDecoder::kPaddingBytes, ' ');
    const size_t end = count == kPieceBytes ? last_event_end(text) : 0;
    const size_t cut = end > 0 ? text.find('{', end) : text.size();
    if (text.size() - cut <= kPieceBytes) {
      if (!after_cut_.empty()) piece.event_bytes = end;
      piece.size = cut;
    }
    after_cut_ = text.substr(piece.size);
    filled_bytes_ += piece.size;
    piece.is_last = count < kPieceBytes;
  } catch (...) {
    piece.failure = std::current_exception();
  }
}

}  // namespace opscope::chrome
