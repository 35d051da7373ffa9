#include "recorder/store/pool_backing.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <memory>
#include <tuple>
#include <vector>

#include "base/error.hpp"
#include "format/pool_access.hpp"
#include "format/pool_layout.hpp"

namespace opscope::recorder {
namespace {

constexpr int kNoFile = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr int64_t kWatchNs = 1'000'000'000;

File make_pool_file(const std::string& path) {
  File file = File::try_open(path, O_RDWR | O_CREAT | O_EXCL);
  if (!file) return file;
  // Where the file system has no locks, nobody else can take this one either, and the pool is never folded
  // in.
  try_lock_file(file);
  fchmod(file.fd(), 0400);
  return file;
}

bool is_removed(const File& file) {
  struct stat status {};
  return fstat(file.fd(), &status) == 0 && status.st_nlink == 0;
}

// The kernel ends one that is not answered in 45 s, as when the process is stopped. A kernel that lists
// leases lists the pool's lock too.
bool lease_has_run_out(const File& file) {
  const std::optional<std::string> about =
      read_small_file("/proc/thread-self/fdinfo/" + std::to_string(file.fd()));
  return about && about->find("lock:") != std::string::npos && about->find("LEASE") == std::string::npos;
}

// Three views of a pool that is moving.
struct Move {
  const char* copied;  // as it was when it was copied
  const char* old;     // as it was when threads began to use the copy
  char* live;

  // What has been stored to the copy since is newer, and stays.
  template <typename Word>
  void catch_up(size_t from, size_t to) const {
    for (size_t at = from; at < to; at += sizeof(Word)) {
      Word before = 0;
      Word after = 0;
      std::memcpy(&before, copied + at, sizeof before);
      std::memcpy(&after, old + at, sizeof after);
      if (before != after)
        reinterpret_cast<std::atomic<Word>*>(live + at)->compare_exchange_strong(before, after);
    }
  }

  void catch_up(size_t bytes) const {
    using format::PoolHeader;
    const auto& before = *reinterpret_cast<const PoolHeader*>(copied);
    const auto& after = *reinterpret_cast<const PoolHeader*>(old);
    auto& header = *reinterpret_cast<PoolHeader*>(live);
    for (size_t cause = 0; cause < format::kDropCauses; ++cause)
      header.dropped[cause] += after.dropped[cause] - before.dropped[cause];
    header.shortened += after.shortened - before.shortened;
    catch_up<uint64_t>(sizeof header.magic, offsetof(PoolHeader, dropped));
    catch_up<uint64_t>(offsetof(PoolHeader, groups), sizeof header);
    catch_up<uint32_t>(sizeof header, bytes);
  }
};

std::shared_ptr<char> room_for(size_t bytes) {
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, kNoFile, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<char*>(memory), [bytes](char* first) { munmap(first, bytes); }};
}

}  // namespace

PoolBacking::PoolBacking(std::string path, size_t first_bytes, size_t most_bytes,
                         std::function<void()> ask_to_move)
    : path_(std::move(path)),
      ask_to_move_(std::move(ask_to_move)),
      mapped_bytes_(most_bytes),
      bytes_(first_bytes),
      thread_("opscope-pool", {[this] { return watch(); }, [this] { let_go(); }}) {
  thread_.start();
  thread_.run([&] { make(most_bytes); });
}

PoolBacking::~PoolBacking() {
  thread_.end();
  guard_.end();
  munmap(memory_, mapped_bytes_);
}

void PoolBacking::make(size_t most_bytes) {
  File made = make_pool_file(path_);
  int code = made ? 0 : errno;
  has_lease_ = made && thread_.has_own_descriptors() && take_lease(made);
  if (code == 0) code = made.allocate(0, bytes_);
  if (code == 0) {
    memory_ = mmap(nullptr, most_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, made.fd(), 0);
    if (memory_ == MAP_FAILED) code = errno;
  }
  if (code != 0) {
    if (code != EEXIST) unlink(path_.c_str());
    throw Error(path_ + ": cannot make the pool: " + describe_errno(code));
  }
  guard_.begin(memory_, mapped_bytes_, bytes_);
  know(std::move(made));
}

void PoolBacking::know(File file) {
  struct stat status {};
  if (file) fstat(file.fd(), &status);
  device_ = status.st_dev;
  inode_ = status.st_ino;
  file_ = std::move(file);
}

// It is opened again after a rest. In a table that is the program's too, its number may have been taken over.
const File& PoolBacking::file() {
  const auto is_ours = [&](const struct stat& status) {
    return status.st_dev == device_ && status.st_ino == inode_;
  };
  struct stat status {};
  if (file_ && (fstat(file_.fd(), &status) != 0 || !is_ours(status))) file_.release();
  if (file_ || lstat(path_.c_str(), &status) != 0 || !is_ours(status)) return file_;
  chmod(path_.c_str(), 0600);
  file_ = File::try_open(path_, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
  chmod(path_.c_str(), 0400);
  return file_;
}

bool PoolBacking::extend(size_t bytes) noexcept try {
  bool has_room = false;
  thread_.run([&] {
    has_room = inode_ == 0 || (!was_cut() && file() && file_.allocate(bytes_, bytes - bytes_) == 0);
    if (has_room) guard_.set_file_bytes(bytes_ = bytes);
  });
  return has_room;
} catch (const std::exception&) {
  return false;
}

// A lease cannot be had again on a file that is mapped through another descriptor, so the pool moves.
void PoolBacking::resume() {
  thread_.start();
  bool had_lease = false;
  thread_.run([&] {
    had_lease = std::exchange(has_rested_, false) && file();
    if (had_lease) must_move_ = has_lease_ = true;
  });
  if (!had_lease) return;
  show_life();
  ask_to_move_();
}

void PoolBacking::show_life() {
  thread_.run([&] {
    if (!thread_.has_own_descriptors()) return;
    sign_of_life_ =
        File::try_open(format::sign_of_life_of(path_), O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK);
    if (sign_of_life_) try_lock_file(sign_of_life_);
  });
}

// The kernel's notice must come to this thread alone. It forgets that with each lease.
bool PoolBacking::take_lease(const File& file) const {
  const f_owner_ex owner{F_OWNER_TID, gettid()};
  return fcntl(file.fd(), F_SETOWN_EX, &owner) == 0 &&
         fcntl(file.fd(), F_SETSIG, FileThread::kWakeSignal) == 0 &&
         fcntl(file.fd(), F_SETLEASE, F_WRLCK) == 0;
}

int64_t PoolBacking::watch() {
  guard_.stay_first();
  if (!has_lease_ || !file_ || must_move_) return kWatchNs;
  // Once somebody has come for the file, this gives what the lease must become.
  const int wanted = fcntl(file_.fd(), F_GETLEASE);
  // If the whole trace has gone, there is nothing to keep a pool for.
  if (wanted == F_UNLCK || wanted == F_RDLCK || (is_removed(file_) && !is_removed(sign_of_life_))) {
    was_exposed_ = wanted == F_UNLCK && lease_has_run_out(file_);
    must_move_ = true;
    ask_to_move_();
  }
  return kWatchNs;
}

// The mapping keeps the open file, and with it the lock. It would keep a lease too, with nobody to answer.
void PoolBacking::let_go() {
  if (has_lease_ && file_) fcntl(file_.fd(), F_SETLEASE, F_UNLCK);
  has_rested_ = std::exchange(has_lease_, false);
  must_move_ = false;
  if (!thread_.has_own_descriptors()) file();
  file_ = File();
  sign_of_life_ = File();
}

void* PoolBacking::map_successor(const std::string& draft, File& successor) const {
  successor = make_pool_file(draft);
  if (successor && take_lease(successor) && successor.allocate(0, bytes_) == 0) {
    void* const memory = mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, successor.fd(), 0);
    if (memory != MAP_FAILED) return memory;
  }
  successor = File();
  return mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE, kNoFile, -1, 0);
}

void PoolBacking::move() {
  thread_.run([this] {
    if (must_move_) move_here();
  });
}

bool PoolBacking::read_or_give_up(char* copy) {
  if (!was_exposed_ && file_.read_at(0, {copy, bytes_}) == bytes_) return true;
  guard_.give_up();
  fcntl(file_.fd(), F_SETLEASE, F_UNLCK);
  has_lease_ = is_moving_ = must_move_ = false;
  return false;
}

// Writers are never stopped. They go from the old pages to the new between two stores, and what they stored
// after the copy was taken is then carried over. The new file gets the pool's name only once it is whole. A
// kill before that finds the old one with no magic, and is reported as a loss.
void PoolBacking::move_here() {
  const auto copied = room_for(bytes_), old = room_for(bytes_);
  if (!read_or_give_up(copied.get())) return;
  const std::string draft = format::draft_of_pool(path_);
  const std::unique_ptr<const char, int (*)(const char*)> remove_draft(draft.c_str(), unlink);
  File successor;
  void* const fresh = map_successor(draft, successor);
  if (fresh == MAP_FAILED) throw std::bad_alloc();
  std::memset(copied.get(), 0, sizeof format::kPoolMagic);
  std::memcpy(fresh, copied.get(), bytes_);
  auto& header = *static_cast<format::PoolHeader*>(memory_);
  is_moving_ = true;
  header.magic = 0;
  if (mremap(fresh, mapped_bytes_, mapped_bytes_, MREMAP_MAYMOVE | MREMAP_FIXED, memory_) == MAP_FAILED) {
    header.magic = format::kPoolMagic;
    is_moving_ = false;
    munmap(fresh, mapped_bytes_);
    throw std::bad_alloc();
  }
  if (!read_or_give_up(old.get())) return;
  Move{copied.get(), old.get(), static_cast<char*>(memory_)}.catch_up(bytes_);
  header.magic = format::kPoolMagic;
  is_moving_ = must_move_ = false;
  // With no successor the old file may still be found, as in a directory that was renamed, and must not pass
  // for the whole pool. With one, it is a copy for whoever asked.
  if (successor && rename(draft.c_str(), path_.c_str()) == 0) {
    std::ignore = pwrite(file_.fd(), &format::kPoolMagic, sizeof format::kPoolMagic, 0);
  } else {
    unlink(path_.c_str());
  }
  fcntl(file_.fd(), F_SETLEASE, F_UNLCK);
  know(std::move(successor));
}

void PoolBacking::detach() {
  is_moving_ = false;
  put_zeros_over(memory_, mapped_bytes_);
  guard_.end();
}

}  // namespace opscope::recorder
