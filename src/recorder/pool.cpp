#include "recorder/pool.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "format/pool_file.hpp"

namespace opscope::recorder {

using format::chunk_offset;
using format::kChunkBytes;

// So that a writer that has to grow the pool is held up only briefly.
constexpr uint32_t kMostGrowth = 64;

Pool::Pool(std::string path, uint64_t most_bytes, uint64_t recording_id, std::string_view trace_directory)
    : path_(std::move(path)),
      mapping_bytes_(chunk_offset(most_bytes / kChunkBytes)),
      free_chunks_(most_bytes / kChunkBytes),
      free_spans_(format::kSpanSlots),
      free_stacks_(format::kStackSlots),
      next_sealed_(most_bytes / kChunkBytes) {
  lock_ = File::open(path_, O_RDWR | O_CREAT | O_EXCL);
  allowed_count_ = offered_count_ = chunk_count_ = std::min(kFirstChunks, most_chunks());
  // Where the file system has no locks, nobody else can take this one either, and the pool is never folded
  // in.
  try_lock_file(lock_);
  // Every page is allocated before it is touched, so a full disk cannot raise SIGBUS.
  int code = lock_.allocate(0, chunk_offset(chunk_count_));
  if (code == 0) {
    mapping_ = mmap(nullptr, mapping_bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, lock_.fd(), 0);
    if (mapping_ == MAP_FAILED) code = errno;
  }
  if (code != 0) {
    unlink(path_.c_str());
    throw Error(path_ + ": cannot make the pool: " + describe_errno(code));
  }
  struct stat status {};
  fstat(lock_.fd(), &status);
  device_ = status.st_dev;
  inode_ = status.st_ino;
  free_chunks_.add(0, chunk_count_);
  free_spans_.add(0, format::kSpanSlots);
  free_stacks_.add(0, format::kStackSlots);
  header().recording_id = recording_id;
  header().pid = getpid();
  if (trace_directory.size() < sizeof header().trace_directory)
    trace_directory.copy(header().trace_directory, trace_directory.size());
  header().magic = format::kPoolMagic;
}

Pool::~Pool() {
  detach();
  munmap(mapping_, mapping_bytes_);
}

bool Pool::is_ours(const File& file) const {
  struct stat status {};
  return fstat(file.fd(), &status) == 0 && status.st_dev == device_ && status.st_ino == inode_;
}

void Pool::detach() {
  if (detached_.exchange(true)) return;
  // Not through mmap(), which ThreadSanitizer would take for a write that races with the writers'.
  syscall(SYS_mmap, mapping_, mapping_bytes_, PROT_READ | PROT_WRITE,
          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
  // The program may have closed the descriptor, and opened a file of its own under the number.
  if (!is_ours(lock_)) lock_.release();
  lock_ = File();
}

bool Pool::grow(uint32_t seen_count) {
  if (seen_count >= allowed_count_ || !can_grow_ || stalled_ || detached_) return false;
  const std::lock_guard lock(growth_);
  if (chunk_count_ != seen_count) return true;
  const uint32_t count = std::min({seen_count * 2, seen_count + kMostGrowth, allowed_count_.load()});
  const File file = File::try_open(path_, O_RDWR | O_NOFOLLOW);
  if (!file || !is_ours(file) ||
      file.allocate(chunk_offset(seen_count), (count - seen_count) * kChunkBytes) != 0) {
    can_grow_ = false;
    return false;
  }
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
    if (const std::optional<ChunkId> id = free_chunks_.take()) {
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
