#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "recorder/label_builder.hpp"
#include "recorder/recording.hpp"

namespace opscope::recorder {

// One thread's events, on their way into its chunk. Only that thread uses it.
//
// It keeps the thread's open scopes, and restates them at the head of each chunk. So a scope is whole as soon
// as its end is written, even if its begin was dropped, and it is lost, and counted, only if its end is.
class alignas(64) ThreadWriter {
 public:
  using Token = uint64_t;  // 24 bits of writer, then a count; never 0
  using ExtraBuffer = FixedBuffer<format::kMostExtraBytes>;

  ThreadWriter();
  ~ThreadWriter() { leave(); }

  // The hot paths: no call, lock or system call. Each gives false, having done nothing, where the general
  // form below must be used.
  bool try_begin(format::SiteId site, Token& token) {
    if (cursor_ >= fast_limit_ || top_ == last_frame_) [[unlikely]]
      return false;
    const uint64_t now = read_cycle_counter();
    const uint64_t elapsed = now - ticks_;
    if (elapsed >= format::word::kTickLimit) [[unlikely]]
      return false;
    token = next_token_++;
    *++top_ = {token, now, site};
    ticks_ = now;
    put(format::word::begin(site, elapsed));
    return true;
  }

  bool try_end(Token token) {
    if (top_->token != token || cursor_ >= fast_limit_) [[unlikely]]
      return false;
    const uint64_t now = read_cycle_counter();
    const uint64_t elapsed = now - ticks_;
    if (elapsed >= format::word::kTickLimit) [[unlikely]]
      return false;
    --top_;
    ticks_ = now;
    put(format::word::end(elapsed));
    return true;
  }

  // Gives 0 if the scope cannot be kept.
  Token begin(const format::Label& label);
  void end(Token token);

  // Fill extra(), then emit it. False if it was dropped, which the caller counts.
  ExtraBuffer& extra() {
    extra_.rewind();
    return extra_;
  }
  bool emit(format::Extra type, uint64_t ticks);

  // Never earlier than the thread's last event.
  uint64_t now() const { return std::max(clock_.now(), ticks_); }
  format::Label label(SiteTable& sites, opscope_kind kind, std::string_view name,
                      std::span<const opscope_arg> args = {});

  // `generation` tells recordings apart. Scopes that are open in the last one are forgotten.
  void join(std::shared_ptr<Recording> recording, uint64_t generation, uint32_t id);
  void leave();
  uint64_t generation() const { return generation_; }
  Recording& recording() const { return *recording_; }
  int32_t tid() const { return tid_; }

  void set_name(std::string_view name);
  std::string& last_error() { return last_error_; }

 private:
  struct Frame {
    Token token;
    uint64_t begin_ticks;
    format::SiteId site;
  };

  void put(uint64_t word) {
    *cursor_++ = word;
    publish();
  }
  void publish() {
    chunk_->length.store(static_cast<uint32_t>(cursor_ - chunk_->words), std::memory_order_release);
  }

  size_t depth() const { return static_cast<size_t>(top_ - frames_.data()); }
  bool is_open_elsewhere(Token token) const;
  bool deepen();
  bool make_room(size_t extra_bytes);
  bool next_chunk();
  void open_chunk(Pool::ChunkId id);
  void seal_chunk();
  uint64_t advance(uint64_t ticks);
  void write_extra(format::Extra type, std::string_view bytes, uint64_t elapsed);
  void show_open_scopes(size_t from_level);

  // What the hot paths touch comes first, in one cache line.
  uint64_t* cursor_ = nullptr;
  uint64_t* fast_limit_ = nullptr;  // null without the cycle counter
  Frame* top_;                      // frames_[0] stands for no scope
  Frame* last_frame_;
  uint64_t ticks_ = 0;
  Token next_token_ = 0;
  format::Chunk* chunk_ = nullptr;
  uint64_t generation_ = 0;

  std::shared_ptr<Recording> recording_;
  TickClock clock_;
  std::vector<Frame> frames_;
  Pool::ChunkId chunk_id_ = 0;
  uint32_t id_ = 0;
  uint32_t next_sequence_ = 0;
  int32_t tid_ = 0;
  bool after_gap_ = false;
  std::optional<uint32_t> stack_slot_;
  std::string name_;
  bool named_by_program_ = false;
  std::string last_error_;
  LabelBuilder labels_;
  ExtraBuffer extra_;
};

}  // namespace opscope::recorder
