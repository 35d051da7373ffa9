// What the Python hooks call through ctypes. It is built with opscope, and needs neither Python nor PyTorch.

#include <cwchar>

#include "../torch/named_range.hpp"
#include "stable_abi.hpp"

namespace {

std::string_view collection_name(void* details) {
  static constexpr std::string_view kNames[] = {"garbage collection, generation 0",
                                                "garbage collection, generation 1",
                                                "garbage collection, generation 2"};
  void* const number = PyDict_GetItemString != nullptr && PyLong_AsLong != nullptr
                           ? PyDict_GetItemString(details, "generation")
                           : nullptr;
  const long generation = number != nullptr ? PyLong_AsLong(number) : -1;
  return generation >= 0 && generation <= 2 ? kNames[generation] : "garbage collection";
}

}  // namespace

// An entry of gc.callbacks. Written in Python, it would run the program's signal handlers, and a
// KeyboardInterrupt that is raised inside a collection is thrown away.
OPSCOPE_HOOK void opscope_python_on_collection(const wchar_t* phase, void* details) {
  static thread_local opscope_scope collection{0};
  if (std::wcscmp(phase, L"start") == 0) {
    const std::string_view name = collection_name(details);
    collection = opscope_begin(OPSCOPE_KIND_PYTHON, name.data(), name.size(), nullptr, 0);
  } else {
    opscope_end(collection);
  }
}

// Gives each request its tokens, and moves them on from a decode step to the next, whose handle it gives. It
// is one call, as each through ctypes takes microseconds once a model has emptied the caches.
OPSCOPE_HOOK uint64_t opscope_python_decode_on(const opscope_request* requests, int count, int tokens,
                                               uint64_t step, int64_t index) {
  constexpr std::string_view kLabel = "decode";
  for (int at = 0; at < count; ++at) opscope_request_token(requests[at], static_cast<uint32_t>(tokens));
  opscope_step_end({step});
  const opscope_step next = opscope_step_begin(index, kLabel.data(), kLabel.size(), OPSCOPE_STEP_IMPLIED);
  for (int at = 0; at < count; ++at) opscope_request_join(requests[at]);
  return next.id;
}

OPSCOPE_HOOK uint64_t opscope_python_begin_range(const char* name, size_t length, bool waits) {
  if (opscope::pytorch::is_optimizer_step({name, length})) opscope::pytorch::enter_optimizer_step();
  const opscope_kind kind = opscope::pytorch::kind_of_range({name, length});
  return waits ? opscope_async_begin(kind, name, length, nullptr, 0).id
               : opscope_begin(kind, name, length, nullptr, 0).id;
}

OPSCOPE_HOOK void opscope_python_end_range(const char* name, size_t length, bool waits, uint64_t scope) {
  waits ? opscope_async_end({scope}) : opscope_end({scope});
  if (opscope::pytorch::is_optimizer_step({name, length})) opscope::pytorch::leave_optimizer_step();
}

OPSCOPE_HOOK uint64_t opscope_torch_enter_layer(uint32_t* site, const char* name, size_t length) {
  return opscope_begin_site(reinterpret_cast<opscope_site*>(site), OPSCOPE_KIND_MODULE, name, length).id;
}

OPSCOPE_HOOK void opscope_torch_leave_layer(uint64_t scope) { opscope_end({scope}); }
