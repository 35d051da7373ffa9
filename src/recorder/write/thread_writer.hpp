#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "recorder/control/recording.hpp"
#include "recorder/write/label_builder.hpp"

namespace opscope::recorder {

// A node in one word that is never 0.
inline uint64_t node_word(format::NodeName name) { return (uint64_t{name.graph} << 32 | name.node) + 1; }
inline format::NodeName node_named_by(uint64_t word) {
  return {static_cast<uint32_t>((word - 1) >> 32), static_cast<uint32_t>(word - 1)};
}

// One thread's events, on their way into its chunk. Only that thread uses it, except where this says
// otherwise.
//
// It keeps the thread's open scopes, and restates them at the head of each chunk. So a scope is whole as soon
// as its end is written, even if its begin was dropped, and it is lost, and counted, only if its end is.
class alignas(64) ThreadWriter {
 public:
  using Token = uint64_t;  // 24 bits of writer, then a count; never 0
  using ExtraBuffer = FixedBuffer<format::kMostExtraBytes>;

  // What the C interface keeps for the thread, whether or not it is recording.
  struct Caller {
    std::string last_error;
    uint64_t node = 0;  // the innermost open one
    bool node_has_launched = false;
    bool in_reporter = false;
    bool in_free_callback = false;  // one that runs outside the turn, and that a command may wait for
    bool is_subscriber = false;
    uint64_t push_depth = 0;
    bool has_launch = false;                         // that opscope_cancel_launch may take back
    std::vector<std::pair<uint64_t, Token>> pushed;  // the depth and scope of each push that was recorded
  };

  ThreadWriter();
  ~ThreadWriter() { leave(); }

  // The hot paths: no call, lock or system call. Each gives false, having done nothing, where the general
  // form below must be used.
  bool try_begin(format::SiteId site, Token& token) {
    if (cursor_ >= fast_limit() || top_ == last_frame_) [[unlikely]]
      return false;
    const uint64_t now = read_cycle_counter();
    const uint64_t elapsed = now - ticks_;
    if (elapsed >= format::word::kTickLimit) [[unlikely]]
      return false;
    token = next_token_++;
    *++top_ = {token, now, site};
    ticks_ = now;
    fetch_ahead();
    put(format::word::begin(site, elapsed));
    return true;
  }

  bool try_end(Token token) {
    if (top_->token != token || cursor_ >= fast_limit()) [[unlikely]]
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

  // Gives 0 if the scope cannot be kept. `name` is for NVTX.
  Token begin(const format::Label& label, std::string_view name, std::optional<uint64_t> past_ticks = {});
  Token begin_quickly(const format::Label& label, std::string_view name) {
    Token token = 0;
    return label.is_site_alone() && try_begin(label.site, token) ? token : begin(label, name);
  }
  void end(Token token);
  // Neither time can be before the thread's last event.
  void add_past(const format::Label& label, std::string_view name, uint64_t begin_ticks, uint64_t end_ticks) {
    if (const Token token = begin(label, name, begin_ticks)) end_here(token, std::max(end_ticks, ticks_), 0);
  }

  // Fill extra(), then emit it. False if it was dropped, which the caller counts.
  ExtraBuffer& extra() {
    extra_.rewind();
    return extra_;
  }
  bool emit(format::Extra type, uint64_t ticks);

  // The hot path of an extra whose moment does not matter: `fill` writes at most `most_bytes` straight into
  // the chunk, and gives their end. False, having done nothing, where emit() must be used.
  template <typename Fill>
  bool try_emit(format::Extra type, size_t most_bytes, Fill fill) {
    const uint64_t* const limit = fast_limit();
    if (limit == nullptr || static_cast<size_t>(limit - cursor_) <= format::word::words_for(most_bytes))
      return false;
    fetch_ahead();
    char* const first = reinterpret_cast<char*>(cursor_ + 1);
    const auto bytes = static_cast<size_t>(fill(first) - first);
    *cursor_ = format::word::extra(type, bytes, 0);
    cursor_ += 1 + format::word::words_for(bytes);
    publish();
    return true;
  }

  // Never earlier than the thread's last event.
  uint64_t now() const { return std::max(clock_.now(), ticks_); }
  uint64_t last_ticks() const { return ticks_; }
  format::SiteId known_site(opscope_kind kind, std::string_view name) const {
    return labels_.known_site(kind, name);
  }
  format::Label node_label(SiteTable& sites, format::NodeName node) {
    return labels_.build_for_node(sites, node);
  }
  format::Label label(SiteTable& sites, opscope_kind kind, std::string_view name,
                      std::span<const opscope_arg> args = {});

  // While work is captured, a scope that is not recorded is still kept track of. Its token has no writer.
  format::SiteId site_alone(SiteTable& sites, opscope_kind kind, std::string_view name,
                            std::span<const opscope_arg> args) {
    return labels_.build(sites, kind, name, args).site;
  }
  Token begin_unrecorded(format::SiteId site);
  static bool is_unrecorded(Token token) { return token >> 40 == 0; }
  void end_unrecorded(Token token);
  // Of both sorts, outermost first.
  std::vector<format::SiteId> open_sites(Token but) const;

  // `generation` tells recordings apart. Scopes that are open in the last one are forgotten.
  void join(std::shared_ptr<Recording> recording, uint64_t generation, uint32_t id);
  void leave();
  uint64_t generation() const { return generation_; }
  Recording& recording() const { return *recording_; }
  int32_t tid() const { return tid_; }

  void set_name(std::string_view name);
  Caller& caller() { return caller_; }

 private:
  struct Frame {
    Token token;
    uint64_t begin_ticks;
    format::SiteId site;
  };

  struct Unrecorded {
    Token token;
    format::SiteId site;
    size_t depth;  // of the recorded scopes around it
  };

  // The packer's core has read these lines since they were last written, and the program's next atomic
  // operation would wait for them. A hint past the pool's end does no harm.
  void fetch_ahead() const {
    constexpr uintptr_t kAheadBytes = 384;
#ifdef __x86_64__
    // The compiler's own hint asks for the line only to read it.
    asm("prefetchw %c1(%0)" : : "r"(cursor_), "i"(kAheadBytes));
#else
    __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(cursor_) + kAheadBytes), 1);
#endif
  }
  void put(uint64_t word) {
    *cursor_++ = word;
    publish();
  }
  void publish() {
    chunk_->length.store(static_cast<uint32_t>(cursor_ - chunk_->words), std::memory_order_release);
  }

  size_t depth() const { return static_cast<size_t>(top_ - frames_.data()); }
  uint64_t* fast_limit() const { return fast_limit_.load(std::memory_order_relaxed); }
  void allow_hot_paths();
  bool end_here(Token token, uint64_t ticks, uint64_t early_ticks);
  void hand_to_owner(Token token, uint64_t ticks);
  void take_handed_ends();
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
  // Null without the cycle counter, and under NVTX. Another thread makes it null to call this one off its hot
  // paths.
  std::atomic<uint64_t*> fast_limit_ = nullptr;
  Frame* top_;  // frames_[0] stands for no scope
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
  Caller caller_;
  std::vector<Unrecorded> unrecorded_;
  Token unrecorded_count_ = 0;
  // Ends of this thread's scopes that came on other threads. The recording's lock guards them.
  std::vector<std::pair<Token, uint64_t>> handed_ends_;
  std::atomic<bool> has_handed_ends_ = false;
  LabelBuilder labels_;
  ExtraBuffer extra_;
};

}  // namespace opscope::recorder
