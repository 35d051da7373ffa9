#include "interpreter.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

namespace opscope::stacks {
namespace {

constexpr Layout kLayouts[] = {
    {10, 8, 352, {176, 24, {}}, {24, 32, 96, 0}, {104, 112, 40, 120, 0, 0, 0}, 48, 72},
    {11, 16, 360, {152, 56, 8}, {48, 32, 56, 69}, {112, 128, 72, 136, 168, 184, 0}, 48, 72},
    {12, 72, 384, {136, 56, 0}, {8, 0, 56, 70}, {112, 128, 68, 136, 176, 192, 92}, 40, 56},
    {13, 7344, 16, {152, 72, {}}, {8, 0, 56, 70}, {112, 128, 68, 136, 184, 200, 92}, 40, 56},
    {14, 7344, 16, {152, 72, {}}, {8, 0, 56, 74}, {112, 128, 68, 136, 192, 208, 92}, 40, 56},
};

Address symbol(const char* name) { return reinterpret_cast<Address>(dlsym(RTLD_DEFAULT, name)); }

// Python knows a thread by its pthread_t, and the C library keeps the kernel's id at some place behind that.
std::optional<size_t> find_tid_in_pthread() {
  constexpr size_t kFurthest = 1024;
  Glimpse memory;
  // In a container an id may be as small as a flag, so a place counts only if another thread has its id there
  // too.
  std::vector<size_t> places;
  for (size_t offset = 0; offset < kFurthest; offset += sizeof(pid_t)) {
    if (memory.read<pid_t>(pthread_self() + offset) == gettid()) places.push_back(offset);
  }
  if (places.size() > 1) {
    std::thread([&] {
      std::erase_if(places,
                    [&](size_t offset) { return memory.read<pid_t>(pthread_self() + offset) != gettid(); });
    }).join();
  }
  return places.empty() ? std::nullopt : std::optional(places.front());
}

}  // namespace

std::optional<Interpreter> Interpreter::find(int minor_version) {
  const auto* const layout = std::ranges::find(kLayouts, minor_version, &Layout::minor_version);
  const auto own_thread = reinterpret_cast<void* (*)()>(dlsym(RTLD_DEFAULT, "PyThreadState_Get"));
  const std::optional<size_t> tid_offset = find_tid_in_pthread();
  if (layout == std::end(kLayouts) || own_thread == nullptr || !tid_offset || sizeof(Address) != 8)
    return std::nullopt;
  Interpreter found{.layout = *layout,
                    .code_type = symbol("PyCode_Type"),
                    .text_type = symbol("PyUnicode_Type"),
                    .bytes_type = symbol("PyBytes_Type"),
                    .tid_in_pthread = *tid_offset,
                    .finder = reinterpret_cast<Address>(own_thread())};
  Glimpse memory;
  found.state = memory.read<Address>(found.finder + kInterpreterOfThread);
  found.gil = minor_version <= 11 ? symbol("_PyRuntime") + layout->gil
                                  : memory.read<Address>(found.state + layout->gil);
  const bool fits = memory.read<Address>(found.gil + kGilHolder) == found.finder &&
                    memory.read<int32_t>(found.gil + kGilLocked) == 1 &&
                    memory.read<Address>(found.finder + layout->thread.pthread) == pthread_self();
  return fits ? std::optional(found) : std::nullopt;
}

bool Interpreter::is_in_gil(Address futex) const {
  // After four words it has a condition and a mutex for taking it, and the same for handing it over.
  constexpr size_t kGilBytes = 32 + 2 * (sizeof(pthread_cond_t) + sizeof(pthread_mutex_t));
  return futex - gil < kGilBytes;
}

}  // namespace opscope::stacks
