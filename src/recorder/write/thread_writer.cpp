#include "recorder/write/thread_writer.hpp"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "recorder/write/nvtx.hpp"

namespace opscope::recorder {
namespace {

using format::DropCause;
using format::Extra;
namespace word = format::word;

constexpr size_t kFirstDepth = 64;
constexpr size_t kMostDepth = 1 << 14;
constexpr uint32_t kWriterMask = (1 << 24) - 1;
// A time, a begin, and the head of an extra.
constexpr size_t kFixedWords = 1 + word::words_for(format::kMostNumberBytes) + 2;

static_assert(2 * format::kMostRestatedScopes + kFixedWords + word::words_for(format::kMostExtraBytes) <=
              format::Chunk::kWords);

}  // namespace

ThreadWriter::ThreadWriter() : frames_(kFirstDepth + 1) {
  top_ = frames_.data();
  last_frame_ = &frames_.back();
}

void ThreadWriter::join(std::shared_ptr<Recording> recording, uint64_t generation, uint32_t id) {
  leave();
  recording->add_writer(id & kWriterMask, *this);
  recording_ = std::move(recording);
  generation_ = generation;
  clock_ = recording_->clock();
  ticks_ = clock_.now();
  id_ = id;
  next_token_ = uint64_t{id & kWriterMask} << 40 | 1;
  next_sequence_ = 0;
  after_gap_ = false;
  tid_ = static_cast<int32_t>(syscall(SYS_gettid));
  char name[17] = {};
  if (!named_by_program_ && prctl(PR_GET_NAME, name) == 0) name_ = name;
}

void ThreadWriter::leave() {
  if (!recording_) return;
  // In a forked child, the recording's lock may be held for ever.
  if (!recording_->is_inherited()) {
    take_handed_ends();
    seal_chunk();
    recording_->remove_writer(id_ & kWriterMask);
  }
  handed_ends_.clear();
  seal_chunk();
  if (stack_slot_) recording_->pool().header().stacks[*stack_slot_].abandoned = 1;
  stack_slot_.reset();
  for (; top_ != frames_.data(); --top_) {
    if (recording_->mirrors_to_nvtx()) nvtx::pop();
  }
  generation_ = 0;
  recording_.reset();
}

void ThreadWriter::set_name(std::string_view name) {
  name = name.substr(0, sizeof(format::Chunk::thread_name) - 1);
  named_by_program_ = true;
  if (name == name_) return;
  name_ = name;
  // The name is in the chunk's header. If no chunk is free now, it goes with the next.
  if (chunk_ == nullptr) return;
  if (const std::optional<Pool::ChunkId> id = recording_->pool().take_chunk(false)) {
    seal_chunk();
    open_chunk(*id);
  }
}

void ThreadWriter::seal_chunk() {
  if (chunk_ != nullptr) recording_->pool().seal(chunk_id_);
  chunk_ = nullptr;
  cursor_ = nullptr;
  fast_limit_ = nullptr;
}

void ThreadWriter::allow_hot_paths() {
  fast_limit_ = clock_.uses_counter && chunk_ != nullptr && !recording_->mirrors_to_nvtx()
                    ? std::end(chunk_->words)
                    : nullptr;
  if (has_handed_ends_) fast_limit_ = nullptr;
}

void ThreadWriter::open_chunk(Pool::ChunkId id) {
  Pool& pool = recording_->pool();
  chunk_id_ = id;
  chunk_ = &pool.chunk(id);
  chunk_->flags.store(std::exchange(after_gap_, false) ? format::RunRecord::kAfterGap : 0,
                      std::memory_order_relaxed);
  chunk_->tid = tid_;
  chunk_->ticks = ticks_;
  chunk_->depth = static_cast<uint32_t>(depth());
  const size_t restated = std::min(depth(), format::kMostRestatedScopes);
  chunk_->restated = static_cast<uint32_t>(restated);
  chunk_->thread_name[name_.copy(chunk_->thread_name, name_.size())] = '\0';
  cursor_ = chunk_->words;
  for (size_t level = 1; level <= restated; ++level) {
    *cursor_++ = frames_[level].site;
    *cursor_++ = frames_[level].begin_ticks;
  }
  publish();
  chunk_->identity.store(format::make_identity(id_, next_sequence_++), std::memory_order_release);
  allow_hot_paths();
  if (stack_slot_) pool.free_stack_slot(*stack_slot_);
  stack_slot_.reset();
}

bool ThreadWriter::next_chunk() {
  const HostGuard guard;
  Pool& pool = recording_->pool();
  if (pool.detached()) return false;
  seal_chunk();
  const std::optional<Pool::ChunkId> id = pool.take_chunk(recording_->waits_when_full());
  if (id) open_chunk(*id);
  after_gap_ = !id;
  return id.has_value();
}

bool ThreadWriter::make_room(size_t extra_bytes) {
  const size_t words = kFixedWords + word::words_for(extra_bytes);
  return (chunk_ != nullptr && words <= static_cast<size_t>(std::end(chunk_->words) - cursor_)) ||
         next_chunk();
}

// While the thread has no chunk, this is the only trace of where it is.
void ThreadWriter::show_open_scopes(size_t from_level) {
  Pool& pool = recording_->pool();
  const bool fresh = !stack_slot_;
  if (fresh) stack_slot_ = pool.take_stack_slot();
  if (!stack_slot_) return;
  format::StackSlot& slot = pool.header().stacks[*stack_slot_];
  constexpr auto kRelease = std::memory_order_release;
  const uint32_t version = slot.version.load(std::memory_order_relaxed);
  slot.version.store(version + 1, std::memory_order_relaxed);
  for (size_t level = fresh ? 0 : from_level; level < std::min(depth(), format::StackSlot::kScopes);
       ++level) {
    slot.scopes[level][0].store(frames_[level + 1].site, kRelease);
    slot.scopes[level][1].store(frames_[level + 1].begin_ticks, kRelease);
  }
  slot.depth.store(static_cast<uint32_t>(depth()), kRelease);
  slot.ticks.store(ticks_, kRelease);
  if (fresh) {
    slot.tid.store(tid_, kRelease);
    slot.identity.store(format::make_identity(id_, next_sequence_++), kRelease);
  }
  slot.version.store(version + 2, kRelease);
}

void ThreadWriter::write_extra(Extra type, std::string_view bytes, uint64_t elapsed) {
  *cursor_++ = word::extra(type, bytes.size(), elapsed);
  bytes.copy(reinterpret_cast<char*>(cursor_), bytes.size());
  cursor_ += word::words_for(bytes.size());
}

// Moves the thread's clock on, and gives the difference for the next word.
uint64_t ThreadWriter::advance(uint64_t ticks) {
  const uint64_t elapsed = ticks - std::exchange(ticks_, ticks);
  if (elapsed < word::kTickLimit) return elapsed;
  char bytes[format::kMostNumberBytes];
  write_extra(Extra::time, {bytes, format::put_number(bytes, ticks)}, 0);
  return 0;
}

bool ThreadWriter::emit(Extra type, uint64_t ticks) {
  if (!make_room(extra_.view().size())) return false;
  write_extra(type, extra_.view(), advance(ticks));
  publish();
  return true;
}

format::Label ThreadWriter::label(SiteTable& sites, opscope_kind kind, std::string_view name,
                                  std::span<const opscope_arg> args) {
  if (const format::SiteId site = args.empty() ? known_site(kind, name) : 0) return {site};
  const format::Label built = labels_.build(sites, kind, name, args);
  if (labels_.shortened()) ++recording_->pool().header().shortened;
  return built;
}

bool ThreadWriter::deepen() {
  const size_t open = depth();
  if (open >= kMostDepth) return false;
  const HostGuard guard;
  frames_.resize(2 * open + 1);
  top_ = frames_.data() + open;
  last_frame_ = &frames_.back();
  return true;
}

ThreadWriter::Token ThreadWriter::begin(const format::Label& label, std::string_view name,
                                        std::optional<uint64_t> past_ticks) {
  take_handed_ends();
  if (top_ == last_frame_ && !deepen()) {
    recording_->pool().count_drop(DropCause::too_deep);
    return 0;
  }
  if (recording_->mirrors_to_nvtx()) nvtx::push(name);
  format::ByteWriter out(extra());
  if (!label.inline_site.empty() || !label.arguments.empty()) write(out, label);
  const bool has_room = make_room(extra_.view().size());
  const uint64_t ticks = past_ticks ? std::max(*past_ticks, ticks_) : now();
  *++top_ = {next_token_++, ticks, label.site};
  if (has_room) {
    const uint64_t elapsed = advance(ticks);
    *cursor_++ = word::begin(label.site, elapsed);
    if (!extra_.view().empty()) write_extra(Extra::describe, extra_.view(), 0);
    publish();
  } else {
    ticks_ = ticks;
    show_open_scopes(depth() - 1);
  }
  return top_->token;
}

ThreadWriter::Token ThreadWriter::begin_unrecorded(format::SiteId site) {
  if (site == 0 || unrecorded_.size() >= kMostDepth) return 0;
  unrecorded_.push_back({unrecorded_count_++ % (word::kTickLimit - 1) + 1, site, depth()});
  return unrecorded_.back().token;
}

void ThreadWriter::end_unrecorded(Token token) {
  std::erase_if(unrecorded_, [&](const Unrecorded& scope) { return scope.token == token; });
}

std::vector<format::SiteId> ThreadWriter::open_sites(Token but) const {
  std::vector<format::SiteId> sites;
  auto unrecorded = unrecorded_.begin();
  for (size_t level = 0; level <= depth(); ++level) {
    if (level > 0 && frames_[level].token != but && frames_[level].site != 0)
      sites.push_back(frames_[level].site);
    for (; unrecorded != unrecorded_.end() && (unrecorded->depth <= level || level == depth());
         ++unrecorded) {
      if (unrecorded->token != but) sites.push_back(unrecorded->site);
    }
  }
  return sites;
}

// It counts as dropped until its thread, at its next scope, has written the end.
void ThreadWriter::hand_to_owner(Token token, uint64_t ticks) {
  const auto writer = static_cast<uint32_t>(token >> 40);
  const bool of_this_recording = ((writer - recording_->first_ids().writer) & kWriterMask) < kWriterMask / 2;
  if (!of_this_recording || writer == (id_ & kWriterMask)) return;
  const HostGuard guard;
  recording_->pool().count_drop(DropCause::other_thread);
  recording_->with_writer(writer, [&](ThreadWriter& owner) {
    if (owner.handed_ends_.size() < kMostDepth) owner.handed_ends_.emplace_back(token, ticks);
    owner.has_handed_ends_ = true;
    owner.fast_limit_ = nullptr;
  });
}

void ThreadWriter::take_handed_ends() {
  if (!has_handed_ends_.load(std::memory_order_relaxed)) return;
  const HostGuard guard;
  std::vector<std::pair<Token, uint64_t>> ends;
  recording_->with_writer(id_ & kWriterMask, [&](ThreadWriter&) {
    ends.swap(handed_ends_);
    has_handed_ends_ = false;
  });
  allow_hot_paths();
  for (const auto& [token, end_ticks] : ends) {
    const uint64_t ticks = now();
    end_here(token, ticks, ticks - std::min(ticks, end_ticks));
    recording_->pool().take_back_drop(DropCause::other_thread);
  }
}

void ThreadWriter::end(Token token) {
  take_handed_ends();
  const uint64_t ticks = now();
  if (!end_here(token, ticks, 0)) hand_to_owner(token, ticks);
}

// False if the scope is not open on this thread.
bool ThreadWriter::end_here(Token token, uint64_t ticks, uint64_t early_ticks) {
  Frame* frame = top_;
  while (frame != frames_.data() && frame->token != token) --frame;
  if (frame == frames_.data()) return false;
  const auto level = static_cast<size_t>(frame - frames_.data()) - 1;
  bool written = false;
  if (frame != top_ || early_ticks > 0) {
    format::ByteWriter(extra()).number(level).number(early_ticks);
    written = emit(Extra::end_inner, ticks);
  } else if (make_room(0)) {
    put(word::end(advance(ticks)));
    written = true;
  }
  std::copy(frame + 1, top_ + 1, frame);
  --top_;
  if (recording_->mirrors_to_nvtx()) nvtx::pop();
  if (written) return true;
  recording_->pool().count_drop(DropCause::pool_full);
  ticks_ = ticks;
  show_open_scopes(level);
  return true;
}

}  // namespace opscope::recorder
