#pragma once

#include <sys/types.h>

#include "code_objects.hpp"

namespace opscope::stacks {

struct PythonThread {
  Address state = 0, pthread = 0;
  pid_t tid = 0;
  // Of the last look:
  std::vector<Address> pages;
  Address outermost_frame = 0;
};

struct Stack {
  struct Frame {
    Code* code;  // until the reader's next look
    int32_t line;
  };

  enum class Outcome : uint8_t { whole, cut, torn, gone };

  Outcome outcome = Outcome::whole;
  bool holds_gil = false;
  std::vector<Frame> frames;  // the innermost first
};

// Reads the interpreter's threads and their frames while they run. It takes no lock and calls nothing of
// Python's.
class StackReader {
 public:
  explicit StackReader(const Interpreter& interpreter) : interpreter_(interpreter), codes_(interpreter_) {}
  StackReader(const StackReader&) = delete;
  StackReader& operator=(const StackReader&) = delete;

  const Interpreter& interpreter() const { return interpreter_; }
  // A new thread comes first, so this changes whenever one is added.
  Address first_thread() const;
  // Nothing, if the list changed under the reader.
  std::optional<std::vector<PythonThread>> list_threads();
  // It is valid until the next call.
  const Stack& read(PythonThread& thread);

 private:
  struct RawFrame {
    Address code;
    int64_t instruction;  // in code units from the code's start
  };

  Stack::Outcome read_once(PythonThread& thread);
  // Gives the outermost frame that it saw.
  Address follow_frames(Address frame);
  bool name_frames();

  Interpreter interpreter_;
  CodeObjects codes_;
  Glimpse memory_;
  std::vector<RawFrame> raw_;
  std::vector<Address> distinct_;
  Address new_bottom_ = 0;
  int times_seen_ = 0;  // in a row
  Stack stack_;
};

}  // namespace opscope::stacks
