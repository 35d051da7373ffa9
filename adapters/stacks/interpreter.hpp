#pragma once

#include <optional>

#include "own_memory.hpp"

// Where CPython keeps what the sampler reads. The numbers are offsetof() in the 64-bit builds that have a
// GIL. A field that a version lacks is 0.
namespace opscope::stacks {

struct Layout {
  int minor_version;
  size_t first_thread;  // in PyInterpreterState
  size_t gil;           // up to 3.11 in _PyRuntime; then of a pointer in PyInterpreterState
  struct {
    size_t pthread;
    size_t frame;                   // or in 3.11 and 3.12, a _PyCFrame
    std::optional<size_t> c_frame;  // where that has the frame
  } thread;
  struct {
    size_t previous, code, instruction, owner;
  } frame;
  struct {
    size_t file, name, first_line, line_table, first_traceable, instructions, version;
  } code;
  size_t ascii_text, other_text;  // in a compact str
};

inline constexpr size_t kNextThread = 8, kInterpreterOfThread = 16;
inline constexpr size_t kTypeOfObject = 8, kSizeOfObject = 16, kDataOfBytes = 32, kStateOfText = 32;
inline constexpr size_t kGilHolder = 8, kGilLocked = 16;

// The interpreter of this process.
struct Interpreter {
  // Call it with the GIL. Nothing, if this is no version that the sampler knows.
  static std::optional<Interpreter> find(int minor_version);

  // Whether a thread that waits on this word waits for the GIL.
  bool is_in_gil(Address futex) const;

  Layout layout;
  Address state = 0;
  Address gil = 0;
  Address code_type = 0, text_type = 0, bytes_type = 0;
  size_t tid_in_pthread = 0;
  Address finder = 0;  // the state of the thread that called find()
};

}  // namespace opscope::stacks
