#pragma once

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

// Tells a communication kernel by its name. The CUDA back end shares this with the readers, so it needs
// nothing but the C++ library.
namespace opscope::kernel_words {

using Words = std::vector<std::string>;
using Choices = std::initializer_list<std::string_view>;

// In lower case. "ncclDevKernel_AllReduce2" has nccl, dev, kernel, all, reduce and 2.
inline Words words_of(std::string_view name) {
  const auto is_upper = [](char c) { return c >= 'A' && c <= 'Z'; };
  const auto is_lower = [](char c) { return c >= 'a' && c <= 'z'; };
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  Words words;
  char last = 0;
  for (size_t at = 0; at < name.size(); ++at) {
    const char c = name[at];
    if (!is_upper(c) && !is_lower(c) && !is_digit(c)) {
      last = 0;
      continue;
    }
    const bool precedes_lower = at + 1 < name.size() && is_lower(name[at + 1]);
    if (last == 0 || is_digit(c) != is_digit(last) || (is_upper(c) && (is_lower(last) || precedes_lower)))
      words.emplace_back();
    words.back() += is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c;
    last = c;
  }
  return words;
}

// Template arguments and parameters name a kernel's helpers, such as a reduction within a warp.
inline std::string without_arguments(std::string_view name) {
  std::string outer;
  int depth = 0;
  for (const char c : name) {
    if (c == '<' || c == '(') ++depth;
    outer += depth == 0 ? c : ' ';
    if ((c == '>' || c == ')') && depth > 0) --depth;
  }
  return outer;
}

inline bool is_one_of(std::string_view word, Choices choices) {
  return std::find(choices.begin(), choices.end(), word) != choices.end();
}

// Whether whole words from `first` on, written together, are one of the phrases.
inline bool spells(const Words& words, size_t first, Choices phrases) {
  constexpr size_t kMostWords = 4;
  std::string joined;
  for (size_t at = first; at < std::min(first + kMostWords, words.size()); ++at) {
    joined += words[at];
    if (is_one_of(joined, phrases)) return true;
  }
  return false;
}

// Compilers name a kernel after the operators around it, a collective's too.
inline bool is_generated(Words words) {
  while (!words.empty() && words.back().front() <= '9') words.pop_back();
  if (words.size() < 2) return false;
  const bool says_fused = std::find(words.begin(), words.end(), "fused") != words.end();
  const bool is_inductors = says_fused && is_one_of(words[0], {"triton", "cpp", "cutlass", "tvmgen"});
  const bool is_xlas =
      words.back() == "fusion" && is_one_of(words[0], {"loop", "input", "wrapped", "triton"});
  return is_inductors || is_xlas;
}

inline bool names_a_library(const Words& words) {
  if (!words.empty() && words[0] == "hcom") return true;
  for (size_t at = 0; at < words.size(); ++at) {
    for (const std::string_view prefix : {"nccl", "rccl", "hccl", "xccl", "msccl", "nvshmem", "rocshmem"}) {
      if (std::string_view(words[at]).starts_with(prefix)) return true;
    }
    if (spells(words, at,
               {"oneccl", "cncl", "mccl", "uccl", "deepep", "symmmem", "symmetricmemory", "multimem",
                "userbuffers", "kuserbuffers", "quickreduce", "pplx", "mori", "nixl", "hybridep", "moecomm",
                "intranodecomm"}))
      return true;
  }
  return false;
}

inline bool names_a_collective(const Words& words) {
  for (size_t at = 0; at < words.size(); ++at) {
    if (at > 0 && is_one_of(words[at - 1], {"warp", "block", "thread"})) continue;
    if (spells(words, at,
               {"allreduce", "allgather", "allgatherv", "reducescatter", "reducescatterv", "alltoall",
                "alltoallv", "all2all", "sendrecv", "crossdevicereduce", "collectivepermute", "a2adispatch",
                "a2acombine", "moea2a", "barrieronstream", "synconstream", "fcollect"}))
      return true;
  }
  return false;
}

inline bool is_communication(std::string_view name) {
  const std::unique_ptr<char, void (*)(void*)> plain(
      name.starts_with("_Z") ? abi::__cxa_demangle(std::string(name).c_str(), nullptr, nullptr, nullptr)
                             : nullptr,
      std::free);
  if (plain) name = plain.get();
  const Words outer = words_of(without_arguments(name));
  return !is_generated(outer) && (names_a_collective(outer) || names_a_library(words_of(name)));
}

}  // namespace opscope::kernel_words
