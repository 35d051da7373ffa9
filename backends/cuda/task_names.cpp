#include "task_names.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>

#include "../../src/model/communication_kernel.hpp"

namespace opscope::cuda {
namespace {

TaskName describe_kernel(const char* mangled) {
  // A short name such as "i" would be taken for a type.
  const std::unique_ptr<char, void (*)(void*)> plain(
      std::strncmp(mangled, "_Z", 2) == 0 ? abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr) : nullptr,
      std::free);
  TaskName name{plain ? plain.get() : mangled};
  if (kernel_words::is_communication(name.text)) name.task_class = OPSCOPE_TASK_COMMUNICATION;
  // Some of PyTorch's are longer than a recording keeps. A hash tells them apart.
  constexpr size_t kMostBytes = 4000;
  if (name.text.size() > kMostBytes)
    name.text = name.text.substr(0, kMostBytes) + "... #" +
                std::to_string(std::hash<std::string>()(name.text) % 1'000'000);
  return name;
}

// By CUPTI's numbers. The words are those of PyTorch's traces, so that the two can be compared.
constexpr const char* kCopyKinds[] = {"Unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA",
                                      "AtoD",    "DtoA", "DtoD", "HtoH", "PtoP"};
constexpr const char* kMemoryKinds[] = {"Unknown", "Pageable", "Pinned",        "Device",
                                        "Array",   "Managed",  "Device Static", "Managed Static"};

std::string word_for(std::span<const char* const> words, size_t number) {
  return words[number < words.size() ? number : 0];
}

}  // namespace

TaskName& TaskNames::of_kernel(const char* mangled) {
  constexpr size_t kMostKernels = 1 << 15;
  if (mangled == nullptr) mangled = "(unnamed kernel)";
  Kernels::value_type*& recent = recent_[reinterpret_cast<uintptr_t>(mangled) * 0x9E3779B97F4A7C15 >> 52];
  if (recent != nullptr && std::strcmp(recent->first.c_str(), mangled) == 0) return recent->second;
  if (kernels_.size() >= kMostKernels) {
    recent_.fill(nullptr);
    kernels_.clear();
  }
  auto known = kernels_.find(mangled);
  if (known == kernels_.end()) known = kernels_.emplace(mangled, describe_kernel(mangled)).first;
  recent = &*known;
  return known->second;
}

TaskName& TaskNames::of_copy(uint8_t copy_kind, uint8_t from_memory, uint8_t to_memory) {
  TaskName& name = transfers_[1U << 24 | uint32_t{copy_kind} << 16 | uint32_t{from_memory} << 8 | to_memory];
  if (name.text.empty()) {
    name = {"Memcpy " + word_for(kCopyKinds, copy_kind) + " (" + word_for(kMemoryKinds, from_memory) +
                " -> " + word_for(kMemoryKinds, to_memory) + ")",
            OPSCOPE_TASK_MEMORY};
  }
  return name;
}

TaskName& TaskNames::of_fill(uint16_t memory) {
  TaskName& name = transfers_[memory];
  if (name.text.empty()) name = {"Memset (" + word_for(kMemoryKinds, memory) + ")", OPSCOPE_TASK_MEMORY};
  return name;
}

}  // namespace opscope::cuda
