#include "model/packed/page_bytes.hpp"

#include <unistd.h>

#include <atomic>
#include <mutex>

#include "base/error.hpp"
#include "base/text.hpp"
#include "model/outline.hpp"

namespace opscope {
namespace {

constexpr uint64_t kHeldBytesAnEvent = 16;
// A file goes when its last page does.
constexpr uint64_t kSpillFileBytes = 128 << 20;

std::atomic<uint64_t> held_bytes = 0;

[[noreturn]] void fail_to_spill(int code) {
  throw Error(concat(temporary_directory(), ": a long trace needs a temporary file here: ",
                     describe_errno(code), "; set TMPDIR to a directory with room"));
}

// Gives a file, and the offset of so many bytes in it.
std::pair<std::shared_ptr<const File>, uint64_t> spill_room(uint64_t bytes) {
  static std::mutex mutex;
  static std::weak_ptr<const File> newest;
  static uint64_t used_bytes = 0;
  static pid_t owner = 0;  // a child that is forked reads the same files, and writes its own
  const std::lock_guard lock(mutex);
  std::shared_ptr<const File> file = newest.lock();
  if (!file || used_bytes >= kSpillFileBytes || owner != getpid()) {
    File made = File::try_make_unnamed(temporary_directory());
    if (!made) fail_to_spill(errno);
    newest = file = std::make_shared<const File>(std::move(made));
    used_bytes = 0;
    owner = getpid();
  }
  return {file, std::exchange(used_bytes, used_bytes + bytes)};
}

}  // namespace

PageBytes::PageBytes(const std::string& bytes) : size_(bytes.size()) {
  if (held_bytes < kHeldBytesAnEvent * most_whole_events()) {
    held_ = bytes;
    held_bytes += size_;
    return;
  }
  std::tie(file_, offset_) = spill_room(size_);
  if (const int code = file_->write_at(offset_, bytes)) fail_to_spill(code);
}

PageBytes::~PageBytes() { held_bytes -= held_.size(); }

std::string PageBytes::read() const {
  if (!file_) return held_;
  std::string bytes(size_, 0);
  file_->read_at(offset_, bytes);
  return bytes;
}

}  // namespace opscope
