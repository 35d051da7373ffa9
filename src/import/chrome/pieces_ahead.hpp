#pragma once

#include <array>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "import/chrome/event.hpp"
#include "import/read_bytes.hpp"
#include "model/quality.hpp"

namespace opscope::chrome {

// Reads the input ahead of the parser, cuts it where an event seems to begin, and decodes the pieces on other
// threads. The parser takes a piece's events only if it finds itself at that place, so a wrong cut loses no
// event. Its own thread decodes too, rather than wait. Offsets count from the start of the input.
class PiecesAhead {
 public:
  // `read` is called by one thread at a time, and not after the destructor.
  PiecesAhead(const ReadBytes& read, size_t helpers);
  ~PiecesAhead();

  // As a ReadBytes. It throws what `read` threw at that place.
  size_t read(std::span<char> into);

  // Where the next piece begins, at or after `offset`, or UINT64_MAX. The parser will not go back before it.
  uint64_t next_cut(uint64_t offset);

  // Gives the handler the clean events from that cut on, and gives the offset after them. read() passes over
  // their text.
  uint64_t give_events(EventHandler& handler, Quality& quality);

  uint64_t events() const { return events_; }  // given so far

 private:
  struct Piece;
  class Decoder;
  using Lock = std::unique_lock<std::mutex>;

  static constexpr size_t kPieces = 8;

  Piece* wait_for(size_t number);
  void release_first();
  bool work(Lock& lock, Decoder& decoder, size_t lead);
  void fill(Piece& piece);

  const ReadBytes& read_;
  std::array<std::unique_ptr<Piece>, kPieces> pieces_;  // a ring, by their numbers

  // Of the thread that is reading.
  std::string after_cut_;
  uint64_t filled_bytes_ = 0;

  std::mutex mutex_;
  std::condition_variable change_;
  size_t first_ = 0, next_to_decode_ = 0, next_to_fill_ = 0;
  bool is_reading_ = false, has_ended_ = false, stops_ = false;

  // Of the parser's thread.
  std::unique_ptr<Decoder> decoder_;
  uint64_t read_bytes_ = 0, events_ = 0;
  size_t being_read_ = 0, at_cut_ = 0;

  std::vector<std::jthread> helpers_;
};

}  // namespace opscope::chrome
