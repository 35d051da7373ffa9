#include "stack_reader.hpp"

#include <algorithm>
#include <utility>

namespace opscope::stacks {
namespace {

using Outcome = Stack::Outcome;

constexpr size_t kMostThreads = 16'384;
constexpr int kMostTries = 10, kTimesToTrust = 3;
constexpr uint8_t kOwnedByGenerator = 1;
constexpr uint8_t kFirstOwnerInC = 3;  // such a frame only marks where C code called Python
constexpr Address kTagBits = 3;        // from 3.14, a reference keeps flags in them

}  // namespace

Address StackReader::first_thread() const {
  Address first = 0;
  read_memory(interpreter_.state + interpreter_.layout.first_thread, &first, sizeof first);
  return first;
}

std::optional<std::vector<PythonThread>> StackReader::list_threads() {
  std::vector<PythonThread> threads;
  const size_t pthread_at = interpreter_.layout.thread.pthread;
  char head[256];
  for (Address state = first_thread(); state != 0; state = field_of<Address>(head, kNextThread)) {
    if (threads.size() == kMostThreads || !read_memory(state, head, pthread_at + sizeof(Address)) ||
        field_of<Address>(head, kInterpreterOfThread) != interpreter_.state)
      return std::nullopt;
    PythonThread& thread = threads.emplace_back(PythonThread{state, field_of<Address>(head, pthread_at)});
    read_memory(thread.pthread + interpreter_.tid_in_pthread, &thread.tid, sizeof thread.tid);
  }
  return threads;
}

Address StackReader::follow_frames(Address frame) {
  const Layout& layout = interpreter_.layout;
  Address outermost = 0;
  raw_.clear();
  for (size_t seen = 0; frame != 0; frame = memory_.read<Address>(frame + layout.frame.previous)) {
    if (raw_.size() == OPSCOPE_FRAME_LIMIT || ++seen > 3 * OPSCOPE_FRAME_LIMIT) return 0;
    outermost = frame;
    const Address code = memory_.read<Address>(frame + layout.frame.code) & ~kTagBits;
    if (layout.minor_version == 10) {
      raw_.push_back({code, std::max(memory_.read<int32_t>(frame + layout.frame.instruction), 0)});
    } else if (memory_.read<uint8_t>(frame + layout.frame.owner) < kFirstOwnerInC) {
      const Address offset =
          memory_.read<Address>(frame + layout.frame.instruction) - code - layout.code.instructions;
      raw_.push_back({code, static_cast<int64_t>(offset) / 2});
    }
  }
  return outermost;
}

bool StackReader::name_frames() {
  distinct_.clear();
  for (const RawFrame& frame : raw_) distinct_.push_back(frame.code);
  std::ranges::sort(distinct_);
  distinct_.erase(std::unique(distinct_.begin(), distinct_.end()), distinct_.end());
  if (!codes_.check(distinct_)) return false;
  for (const auto& [address, instruction] : raw_) {
    Code& code = codes_.at(address);
    if (instruction < -1 || instruction >= code.identity.size) return false;
    // Python's own tracebacks leave out a frame that is still being set up, too.
    if (instruction < code.identity.first_traceable) continue;
    stack_.frames.push_back({&code, codes_.line_of(code, static_cast<int32_t>(instruction))});
  }
  return true;
}

Outcome StackReader::read_once(PythonThread& thread) {
  const Layout& layout = interpreter_.layout;
  stack_.frames.clear();
  memory_.begin(thread.pages);
  stack_.holds_gil = memory_.read<Address>(interpreter_.gil + kGilHolder) == thread.state &&
                     memory_.read<int32_t>(interpreter_.gil + kGilLocked) == 1;
  if (memory_.read<Address>(thread.state + kInterpreterOfThread) != interpreter_.state ||
      memory_.read<Address>(thread.state + layout.thread.pthread) != thread.pthread)
    return Outcome::gone;
  Address frame = memory_.read<Address>(thread.state + layout.thread.frame);
  if (layout.thread.c_frame) frame = memory_.read<Address>(frame + *layout.thread.c_frame);
  const Address outermost = follow_frames(frame);
  thread.pages = memory_.used_pages();
  if (!memory_.is_whole() || !name_frames()) return Outcome::torn;
  if (frame != 0 && outermost == 0) return Outcome::cut;
  if (outermost == thread.outermost_frame) return Outcome::whole;
  // A frame that has just returned or yielded has lost its caller, so a new bottom must be seen several
  // times.
  const bool is_generator = layout.frame.owner != 0 && outermost != 0 &&
                            memory_.read<uint8_t>(outermost + layout.frame.owner) == kOwnedByGenerator;
  times_seen_ = std::exchange(new_bottom_, outermost) == outermost ? times_seen_ + 1 : 1;
  if (is_generator || times_seen_ < kTimesToTrust) return Outcome::torn;
  thread.outermost_frame = outermost;
  return Outcome::whole;
}

const Stack& StackReader::read(PythonThread& thread) {
  stack_.outcome = Outcome::torn;
  times_seen_ = 0;
  for (int tries = 0; tries < kMostTries && stack_.outcome == Outcome::torn; ++tries)
    stack_.outcome = read_once(thread);
  if (stack_.outcome == Outcome::torn) stack_.frames.clear();
  return stack_;
}

}  // namespace opscope::stacks
