#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace opscope::recorder {

// The last resort for a pool whose lease has run out, or that has none: a handler of SIGBUS, which puts zeros
// in the place of a mapping whose file has been cut. Any other SIGBUS goes where it went before. One mapping
// is guarded at a time.
class CutGuard {
 public:
  CutGuard() = default;
  CutGuard(const CutGuard&) = delete;
  CutGuard& operator=(const CutGuard&) = delete;
  ~CutGuard() { end(); }

  void begin(void* memory, size_t mapped_bytes, size_t file_bytes);
  // Puts the handler back on top of one that the program has installed since, as data workers do.
  void stay_first() const;
  void set_file_bytes(size_t bytes) { file_bytes_ = bytes; }
  void end();
  // Takes the file for cut.
  void give_up();

  // It finds a cut that no thread has met yet too.
  bool was_cut();

 private:
  friend struct BusErrors;

  char* memory_ = nullptr;
  size_t mapped_bytes_ = 0;
  std::atomic<size_t> file_bytes_ = 0;
  std::atomic<int64_t> cut_ns_ = 0;  // when it was found cut
};

// A fault ends the process if its thread blocks the signal, whatever handler there is.
void let_bus_errors_in();

// It is safe after a fork, and in a handler.
void put_zeros_over(void* memory, size_t bytes);

}  // namespace opscope::recorder
