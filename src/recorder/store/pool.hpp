#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "format/pool_layout.hpp"
#include "recorder/store/free_set.hpp"
#include "recorder/store/pool_backing.hpp"

namespace opscope::recorder {

// The shared mapping of one recording, and the hand-over of its chunks between writers and the packer.
// What steers that is in private memory, so the mapping can be swapped for zeros under a writer.
class Pool {
 public:
  using ChunkId = uint32_t;

  static constexpr uint32_t kFirstChunks = 8;

  // Makes and locks the file, small at first. It grows only as far as allow() has said. Throws Error.
  Pool(std::string path, uint64_t size_bytes, uint64_t recording_id, std::string_view trace_directory);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  const std::string& path() const { return backing_.path(); }
  PoolBacking& backing() { return backing_; }
  format::PoolHeader& header() const { return *static_cast<format::PoolHeader*>(backing_.memory()); }
  format::Chunk& chunk(ChunkId id) const {
    return *reinterpret_cast<format::Chunk*>(static_cast<char*>(backing_.memory()) +
                                             format::chunk_offset(id));
  }
  uint32_t chunk_count() const { return chunk_count_; }
  // Of its size, and with those that a crowd of threads has added.
  uint32_t sized_chunks() const { return sized_chunks_; }
  uint32_t most_chunks() const { return most_chunks_; }
  // Each live thread holds a chunk. Only one thread at a time may call it.
  void make_room_for(size_t threads);

  void count_drop(format::DropCause cause, uint64_t count = 1) const {
    header().dropped[static_cast<size_t>(cause)].fetch_add(count, std::memory_order_relaxed);
  }

  void take_back_drop(format::DropCause cause) const { --header().dropped[static_cast<size_t>(cause)]; }

  // For writers. Waiting ends without a chunk where none can come free.
  std::optional<ChunkId> take_chunk(bool may_wait);
  void seal(ChunkId id);
  std::optional<uint32_t> take_span_slot();
  void free_span_slot(uint32_t slot) { free_spans_.add(slot); }
  std::optional<uint32_t> take_stack_slot() { return free_stacks_.take(); }
  void free_stack_slot(uint32_t slot);
  void wake_packer();

  // For the packer. Chunks come in the order in which they were sealed.
  void collect_sealed(std::vector<ChunkId>& into);
  void recycle(ChunkId id);
  void announce_free_chunks();
  // Sleeps until the time is up, `backlog` chunks are sealed, or wake_packer() has been called since the last
  // sleep.
  void sleep(uint32_t backlog, int64_t timeout_ns);
  uint32_t backlog() const { return backlog_; }
  void allow(uint32_t chunks) { allowed_count_ = chunks; }
  uint32_t allowed_count() const { return allowed_count_; }
  // Whether writers have come near what is allowed.
  bool wants_more() const { return 2 * in_use_ >= allowed_count_ && allowed_count_ < most_chunks(); }
  // Grows the file before a writer has to.
  void grow_ahead();
  // Has so many chunks ready, as far as is allowed, so that writers neither grow the file nor fault its pages
  // in.
  void warm(uint32_t chunks);
  // Where that fails, no more is allowed than it has.
  void grow_fully();
  // While the trace cannot be written, no writer waits.
  void set_stalled(bool stalled) { stalled_ = stalled; }

  // As PoolBacking::move, where that is wanted.
  void move();
  // While the pool moves, what is read from it may be stale.
  void await_move() const;

  // Lets go of the file. Threads that are still writing go on into memory that nobody reads. After a fork
  // this is all that the child may call.
  void detach();
  bool detached() const { return detached_; }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  bool grow(uint32_t seen_count);

  uint32_t sized_chunks_;
  std::atomic<uint32_t> most_chunks_;
  std::vector<ChunkId> next_sealed_;  // for every chunk that it can ever have
  FreeSet free_chunks_, free_spans_, free_stacks_;
  std::atomic<ChunkId> last_sealed_{kNone};
  std::atomic<uint32_t> backlog_{0};  // sealed and not yet recycled
  std::atomic<uint32_t> wake_at_backlog_{kNone};
  std::atomic<uint32_t> chunk_count_{0}, offered_count_{0}, allowed_count_{0};
  std::atomic<uint32_t> in_use_{0};
  std::atomic<uint32_t> waiters_{0};
  std::atomic<bool> can_grow_{true}, stalled_{false}, detached_{false};
  std::mutex growth_;
  Bell packer_bell_, writers_bell_;
  uint32_t packer_rings_seen_ = 0;
  PoolBacking backing_;  // last, as its thread rings the packer's bell
};

}  // namespace opscope::recorder
