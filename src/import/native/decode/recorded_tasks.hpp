#pragma once

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "base/bulk_memory.hpp"
#include "format/device_packing.hpp"

namespace opscope {

// Holds a recording's tasks until their clocks and launches are known. Tasks of one form share its bytes, and
// so the work of reading them.
class RecordedTasks {
 public:
  struct Task {
    uint64_t start, end;  // as added, in its device's ticks
    uint64_t launch;
    size_t form;
  };
  using Tasks = std::vector<Task, BulkAllocator<Task>>;

  void reserve(size_t count) {
    tasks_.reserve(count);
    prefer_huge_pages(tasks_.data(), count * sizeof(Task));
  }
  void add(const format::SplitTask& task) { add_all(std::span(&task, 1), std::identity()); }
  // `read` gives the SplitTask of each.
  template <typename Given, typename Read>
  void add_all(std::span<Given> all, Read read) {
    if (all.empty()) return;
    slots_.resize(1 << kSlotBits);
    tasks_.resize(tasks_.size() + all.size());
    Task* task = tasks_.data() + tasks_.size() - all.size();
    for (const Given& given : all) {
      const format::SplitTask split = read(given);
      task->start = split.start_ticks;
      task->end = split.end_ticks;
      task->launch = split.launch;
      task++->form = number_of(split.form);
    }
  }

  size_t size() const { return tasks_.size(); }
  void keep_first(size_t count) { tasks_.resize(count); }
  Tasks& tasks() { return tasks_; }
  size_t form_count() const { return form_ends_.size() - 1; }
  std::string_view form(size_t number) const {
    return {form_bytes_.data() + form_ends_[number], form_bytes_.data() + form_ends_[number + 1]};
  }

 private:
  static constexpr int kSlotBits = 12;

  // Words that overlap, and together cover a form of 4 to 32 bytes.
  struct Slot {
    std::array<uint64_t, 4> words;
    uint32_t size, form;
  };

  template <typename Word>
  static uint64_t word_at(const char* bytes) {
    Word word = 0;
    std::memcpy(&word, bytes, sizeof word);
    return word;
  }

  // A longer form has counters as a rule, and is like no other. One that has lost its slot is stored again.
  size_t number_of(std::string_view wanted) {
    const char* const first = wanted.data();
    const size_t size = wanted.size();
    if (size < 4 || size > 32) return add_form(wanted);
    const uint64_t a = size < 8 ? word_at<uint32_t>(first) : word_at<uint64_t>(first);
    const uint64_t b = size < 8 ? word_at<uint32_t>(first + size - 4) : word_at<uint64_t>(first + size - 8);
    const uint64_t c = size > 16 ? word_at<uint64_t>(first + 8) : 0;
    const uint64_t d = size > 16 ? word_at<uint64_t>(first + size - 16) : 0;
    constexpr uint64_t kMixer = 0x9E3779B97F4A7C15;
    const uint64_t hash = (std::rotl((a + std::rotl(c, 21)) * kMixer, 32) + b + std::rotl(d, 43)) * kMixer;
    Slot& slot = slots_[hash >> (64 - kSlotBits)];
    const auto& [known_a, known_b, known_c, known_d] = slot.words;
    if (((known_a ^ a) | (known_b ^ b) | (known_c ^ c) | (known_d ^ d) | (slot.size ^ size)) == 0) [[likely]]
      return slot.form;
    slot = {{a, b, c, d}, static_cast<uint32_t>(size), static_cast<uint32_t>(form_count())};
    return add_form(wanted);
  }
  [[gnu::noinline]] size_t add_form(std::string_view bytes) {
    form_ends_.push_back(form_bytes_.append(bytes).size());
    return form_count() - 1;
  }

  Tasks tasks_;
  std::string form_bytes_;
  std::vector<size_t> form_ends_{0};
  std::vector<Slot> slots_;  // the form that last had each hash
};

}  // namespace opscope
