#include "recorder/store/pool.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

namespace opscope::recorder {

using format::chunk_offset;
using format::kChunkBytes;

// So that a writer that has to grow the pool is held up only briefly.
constexpr uint32_t kMostGrowth = 64;
// These take their chunks out of the pool's size. Each thread beyond them adds one.
constexpr size_t kThreadsWithinSize = 256;

namespace {

// They cost only addresses until they are used. A pool that was made smaller than the default is meant to
// stay so.
size_t chunks_for_threads(uint64_t size_bytes) {
  constexpr rlim_t kMostChunks = 16 << 10;
  if (size_bytes < (16 << 20)) return 0;
  rlimit addresses{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &addresses);
  return std::min(kMostChunks, addresses.rlim_cur / 64 / kChunkBytes);
}

}  // namespace

Pool::Pool(std::string path, uint64_t size_bytes, uint64_t recording_id, std::string_view trace_directory)
    : sized_chunks_(static_cast<uint32_t>(size_bytes / kChunkBytes)),
      most_chunks_(sized_chunks_),
      next_sealed_(sized_chunks_ + chunks_for_threads(size_bytes)),
      free_chunks_(next_sealed_.size()),
      free_spans_(format::kSpanSlots),
      free_stacks_(format::kStackSlots),
      backing_(std::move(path), chunk_offset(std::min(kFirstChunks, sized_chunks_)),
               chunk_offset(next_sealed_.size()), [this] { wake_packer(); }) {
  header().chunks = allowed_count_ = offered_count_ = chunk_count_ = std::min(kFirstChunks, sized_chunks_);
  free_chunks_.add(0, chunk_count_);
  free_spans_.add(0, format::kSpanSlots);
  free_stacks_.add(0, format::kStackSlots);
  header().recording_id = recording_id;
  header().pid = getpid();
  if (trace_directory.size() < sizeof header().trace_directory)
    trace_directory.copy(header().trace_directory, trace_directory.size());
  header().magic = format::kPoolMagic;
}

void Pool::detach() {
  if (!detached_.exchange(true)) backing_.detach();
}

void Pool::move() {
  const std::lock_guard lock(growth_);
  backing_.move();
}

void Pool::await_move() const {
  const HostGuard guard;
  while (backing_.is_moving()) usleep(100);
}

void Pool::make_room_for(size_t threads) {
  const size_t wanted = sized_chunks_ + threads - std::min(threads, kThreadsWithinSize);
  most_chunks_ = static_cast<uint32_t>(std::clamp<size_t>(wanted, most_chunks_, next_sealed_.size()));
}

bool Pool::grow(uint32_t seen_count) {
  if (seen_count >= allowed_count_ || !can_grow_ || stalled_ || detached_) return false;
  // A handler that calls exit() would wait for this lock.
  const SignalsHeld held;
  const std::lock_guard lock(growth_);
  if (chunk_count_ != seen_count) return true;
  const uint32_t count = std::min({seen_count * 2, seen_count + kMostGrowth, allowed_count_.load()});
  if (count <= seen_count || !backing_.extend(chunk_offset(count))) {
    can_grow_ = false;
    return false;
  }
  header().chunks = count;
  // In this order: the packer looks at every chunk that can be in use, and no writer gives up on a pool that
  // has just grown.
  chunk_count_ = count;
  free_chunks_.add(seen_count, count);
  offered_count_ = count;
  return true;
}

void Pool::grow_ahead() {
  while (2 * in_use_ > offered_count_ && grow(offered_count_)) {
  }
}

void Pool::warm(uint32_t chunks) {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, of Linux 5.14. It raises no signal.
  const auto page = static_cast<size_t>(getpagesize());
  for (size_t from = chunk_offset(0) / page * page;;) {
    const uint32_t count = offered_count_;
    const size_t until = chunk_offset(std::min(count, chunks)) / page * page;
    madvise(static_cast<char*>(backing_.memory()) + from, until - from, kPopulateWrite);
    from = until;
    if (count >= chunks || !grow(count)) return;
  }
}

void Pool::grow_fully() {
  while (grow(offered_count_)) {
  }
  const std::lock_guard lock(growth_);
  allowed_count_ = chunk_count_.load();
}

std::optional<Pool::ChunkId> Pool::take_chunk(bool may_wait) {
  for (;;) {
    const uint32_t rings = writers_bell_.rings();
    const uint32_t count = offered_count_;
    const bool will_free = backlog_ > 0 && !stalled_ && !detached_;
    if (const std::optional<ChunkId> id = free_chunks_.take(chunk_count_)) {
      ++in_use_;
      return id;
    }
    if (grow(count)) continue;
    if (!may_wait || !will_free) return std::nullopt;
    ++waiters_;
    wake_packer();
    writers_bell_.wait(rings, 2'000'000);
    --waiters_;
  }
}

void Pool::seal(ChunkId id) {
  chunk(id).flags |= format::RunRecord::kSealed;
  const uint32_t backlog = ++backlog_;
  ChunkId last = last_sealed_.load(std::memory_order_relaxed);
  do {
    next_sealed_[id] = last;
  } while (!last_sealed_.compare_exchange_weak(last, id));
  if (backlog >= wake_at_backlog_) wake_packer();
}

void Pool::wake_packer() {
  wake_at_backlog_ = kNone;
  packer_bell_.ring();
}

void Pool::sleep(uint32_t backlog, int64_t timeout_ns) {
  wake_at_backlog_ = backlog;
  if (backlog_ < backlog) packer_bell_.wait(packer_rings_seen_, timeout_ns);
  packer_rings_seen_ = packer_bell_.rings();
  wake_at_backlog_ = kNone;
  // The disk may have room again.
  can_grow_ = true;
}

void Pool::collect_sealed(std::vector<ChunkId>& into) {
  const auto before = static_cast<ptrdiff_t>(into.size());
  for (ChunkId id = last_sealed_.exchange(kNone); id != kNone; id = next_sealed_[id]) into.push_back(id);
  std::reverse(into.begin() + before, into.end());
}

void Pool::recycle(ChunkId id) {
  chunk(id).identity = 0;
  chunk(id).packed = 0;
  free_chunks_.add(id);
  --in_use_;
  --backlog_;
}

void Pool::announce_free_chunks() {
  if (waiters_ > 0) writers_bell_.ring();
}

std::optional<uint32_t> Pool::take_span_slot() {
  const std::optional<uint32_t> slot = free_spans_.take();
  std::atomic<uint32_t>& used = header().spans_used;
  for (uint32_t seen = used; slot && seen <= *slot && !used.compare_exchange_weak(seen, *slot + 1);) {
  }
  return slot;
}

void Pool::free_stack_slot(uint32_t slot) {
  header().stacks[slot].identity = 0;
  header().stacks[slot].abandoned = 0;
  free_stacks_.add(slot);
}

}  // namespace opscope::recorder
