#pragma once

#include <sys/types.h>

#include <string>

#include "base/file.hpp"
#include "recorder/store/cut_guard.hpp"
#include "recorder/store/file_thread.hpp"

namespace opscope::recorder {

// The pool's memory, and the file behind it.
//
// A store to a mapping whose file has been cut raises SIGBUS. So the file is read-only, and against those who
// may write to it all the same it has a lease: the kernel holds up whoever opens or cuts it until this has
// answered. The pool then moves to a new file, and they get the old one. So the file that threads store to
// is never without its lease, and opscope's own readers never open it. Where no lease can be had, or it
// runs out while the process is stopped, a CutGuard stands in.
class PoolBacking {
 public:
  // Makes and locks the file. `ask_to_move` is called on another thread. Throws Error.
  PoolBacking(std::string path, size_t first_bytes, size_t most_bytes, std::function<void()> ask_to_move);
  PoolBacking(const PoolBacking&) = delete;
  PoolBacking& operator=(const PoolBacking&) = delete;
  ~PoolBacking();

  const std::string& path() const { return path_; }
  void* memory() const { return memory_; }
  // Every page is allocated before it is touched, so a full disk cannot raise SIGBUS.
  bool extend(size_t bytes) noexcept;
  // Locks the heartbeat beside the pool, or an empty one, so that others can tell that the pool is in use
  // without opening it.
  void show_life();

  // Its events are then lost, and it holds zeros.
  bool was_cut() { return guard_.was_cut(); }

  bool must_move() const { return must_move_; }
  bool is_moving() const { return is_moving_; }
  // Keeps its address and contents. Threads may store events meanwhile, but no chunk may be recycled, and no
  // site or group changed. Where no file can be made, it goes on without one.
  void move();

  // The thread that holds the file must not outlive the program's. resume() throws Error.
  void rest() { thread_.end(); }
  void resume();

  // Puts zeros in the file's place. It is safe after a fork.
  void detach();

 private:
  // These run on the thread.
  void make(size_t most_bytes);
  const File& file();
  void know(File file);
  bool take_lease(const File& file) const;
  int64_t watch();
  void let_go();
  void* map_successor(const std::string& draft, File& successor) const;
  bool read_or_give_up(char* copy);
  void move_here();

  std::string path_;
  std::function<void()> ask_to_move_;
  void* memory_ = nullptr;
  size_t mapped_bytes_;
  size_t bytes_;
  File file_, sign_of_life_;
  dev_t device_ = 0;
  ino_t inode_ = 0;  // 0 once there is no file
  bool has_lease_ = false, has_rested_ = false;
  bool was_exposed_ = false;  // to a writer, with no lease
  std::atomic<bool> must_move_ = false, is_moving_ = false;
  CutGuard guard_;
  FileThread thread_;
};

}  // namespace opscope::recorder
