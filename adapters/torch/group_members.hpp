#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

// Which ranks a process group has. Only Python knows that in every version: a C++ group has just its size,
// and NCCL's options, which list the ranks, may be one object that a parent shares with all that was split
// from it.
namespace opscope::pytorch {

// The few functions of CPython's stable interface that read a dictionary. None of them runs Python code, so
// no signal handler or exception of the program's can end up here. The adapter is built without Python's
// headers.
class PythonDictionaries {
 public:
  using Object = void*;

  // Takes the GIL, but only on a thread that is Python's, where any operator may take it.
  PythonDictionaries() : is_held_(is_whole_ && thread_state_() != nullptr) {
    if (is_held_) gil_ = ensure_gil_();
  }
  ~PythonDictionaries() {
    if (is_held_) release_gil_(gil_);
  }
  PythonDictionaries(const PythonDictionaries&) = delete;
  PythonDictionaries& operator=(const PythonDictionaries&) = delete;

  // Null if there is none.
  Object global(const char* module_name, const char* name) const {
    const Object module = is_held_ ? item_(modules_(), module_name) : nullptr;
    const Object globals = module != nullptr ? checked(globals_(module)) : nullptr;
    return globals != nullptr ? item_(globals, name) : nullptr;
  }

  // Empty for anything but a dictionary.
  std::vector<std::pair<Object, Object>> items(Object dictionary) const {
    std::vector<std::pair<Object, Object>> all;
    Object key = nullptr;
    Object value = nullptr;
    for (std::ptrdiff_t place = 0; dictionary != nullptr && next_(dictionary, &place, &key, &value) != 0;)
      all.emplace_back(key, value);
    return all;
  }

  bool is_text(Object object, const std::string& text) const {
    const char* const own = checked(text_(object, nullptr));
    return own != nullptr && own == text;
  }

  // Negative for anything but a number.
  std::ptrdiff_t number(Object object) const {
    const std::ptrdiff_t value = number_(object);
    if (value < 0) clear_error_();
    return value;
  }

 private:
  template <typename Function>
  Function* find(const char* name) {
    void* const found = dlsym(RTLD_DEFAULT, name);
    is_whole_ = is_whole_ && found != nullptr;
    return reinterpret_cast<Function*>(found);
  }

  template <typename Value>
  Value* checked(Value* result) const {
    if (result == nullptr) clear_error_();
    return result;
  }

  using Next = int(Object, std::ptrdiff_t*, Object*, Object*);
  using Text = const char*(Object, std::ptrdiff_t*);

  bool is_whole_ = true;
  void* (*thread_state_)() = find<void*()>("PyGILState_GetThisThreadState");
  int (*ensure_gil_)() = find<int()>("PyGILState_Ensure");
  void (*release_gil_)(int) = find<void(int)>("PyGILState_Release");
  void (*clear_error_)() = find<void()>("PyErr_Clear");
  Object (*modules_)() = find<Object()>("PyImport_GetModuleDict");
  Object (*globals_)(Object) = find<Object(Object)>("PyModule_GetDict");
  Object (*item_)(Object, const char*) = find<Object(Object, const char*)>("PyDict_GetItemString");
  Next* next_ = find<Next>("PyDict_Next");
  Text* text_ = find<Text>("PyUnicode_AsUTF8AndSize");
  std::ptrdiff_t (*number_)(Object) = find<std::ptrdiff_t(Object)>("PyLong_AsSsize_t");
  bool is_held_;
  int gil_ = 0;
};

// In ascending order. Empty if they are not known, or are all of the job's ranks. Hold no lock: it takes the
// GIL.
inline std::vector<std::ptrdiff_t> subgroup_members(const std::string& name) {
  constexpr const char* kModule = "torch.distributed.distributed_c10d";
  const PythonDictionaries python;
  PythonDictionaries::Object named = nullptr;
  for (const auto& [group, its_name] : python.items(python.global(kModule, "_pg_names"))) {
    if (python.is_text(its_name, name)) named = group;
  }
  std::vector<std::ptrdiff_t> members;
  size_t most_members = 0;
  for (const auto& [group, places] : python.items(python.global(kModule, "_pg_group_ranks"))) {
    const auto by_rank = python.items(places);
    most_members = std::max(most_members, by_rank.size());
    if (group != named) continue;
    for (const auto& entry : by_rank) members.push_back(python.number(entry.first));
  }
  std::sort(members.begin(), members.end());
  if (members.size() == most_members || (!members.empty() && members.front() < 0)) members.clear();
  return members;
}

// Such as "3 [0, 1]", as PyTorch 2.6 to 2.9 give one name to all the subgroups of a split. Those share no
// rank, so the first and the last are enough to tell them apart. A name that leaves no room is a hash of the
// members.
inline std::string group_label(const std::string& name) {
  constexpr size_t kMostBytes = 48;  // that `status` keeps
  if (name.empty()) return name;
  const std::vector<std::ptrdiff_t> members = subgroup_members(name);
  if (members.empty()) return name;
  const std::string start = name + " [" + std::to_string(members.front());
  std::string label = start;
  for (size_t at = 1; at < members.size(); ++at) label += ", " + std::to_string(members[at]);
  if (label.size() >= kMostBytes) label = start + ", ..., " + std::to_string(members.back());
  return label.size() < kMostBytes ? label + "]" : name;
}

}  // namespace opscope::pytorch
