// Hears the calls of Python objects that are written in C, and adds no frame to the stack.

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "../torch/named_range.hpp"
#include "stable_abi.hpp"

namespace {

using Vectorcall = void*(void* callable, void* const* arguments, size_t count, void* names);

struct Listener {
  Vectorcall* original;
  void *before, *after;
};
Listener listener{};

void* call_and_tell(void* callable, void* const* arguments, size_t count, void* names) {
  void* const state = PyObject_CallFunctionObjArgs(listener.before, callable, nullptr);
  if (state == nullptr) return nullptr;
  void* const result = listener.original(callable, arguments, count, names);
  void *type = nullptr, *value = nullptr, *traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  void* const told = PyObject_CallFunctionObjArgs(listener.after, state, result, nullptr);
  Py_DecRef(state);
  // A KeyboardInterrupt may come in either.
  if (told == nullptr && result != nullptr) {
    Py_DecRef(result);
    return nullptr;
  }
  Py_DecRef(told);
  PyErr_Restore(type, value, traceback);
  return result;
}

}  // namespace

// `slot` is where the object keeps its vectorcall function, which all that are given must share. Each call
// goes between state = before(callable) and after(state, result), which has no result if the call raised. The
// caller keeps those two alive. Gives whether the object will be heard.
OPSCOPE_HOOK int opscope_python_hear_calls(Vectorcall** slot, void* before, void* after) {
  if (PyObject_CallFunctionObjArgs == nullptr || *slot == nullptr) return 0;
  if (listener.original == nullptr) listener = {*slot, before, after};
  if (*slot == listener.original) *slot = call_and_tell;
  return *slot == call_and_tell ? 1 : 0;
}

namespace {

// A builtin function of ours that stands in for one of a library's, and has its `self`.
struct StandIn {
  PyMethodDef method;
  void *original, *self;
  uint64_t (*begin)();
  void (*end)(uint64_t);
  void (*tell)(const void* object, int answer, uint64_t place);
};
std::array<StandIn, 64> stand_ins{};
size_t stand_in_count = 0;

// The same for two calls that come through the same lines.
uint64_t place_of_call() {
  constexpr int kMostFrames = 4;
  uint64_t place = 0;
  void* frame = PyEval_GetFrame();
  Py_IncRef(frame);
  for (int depth = 0; frame != nullptr && depth < kMostFrames; ++depth) {
    place = place * 1'000'003 + static_cast<uint64_t>(PyFrame_GetLineNumber(frame));
    Py_DecRef(std::exchange(frame, PyFrame_GetBack(frame)));
  }
  Py_DecRef(frame);
  return place;
}

void* call_original(void* self, void* arguments, void* keywords) {
  const StandIn& own = *std::ranges::find(stand_ins, self, &StandIn::self);
  const uint64_t begun = own.begin != nullptr ? own.begin() : 0;
  void* const result = PyObject_Call(own.original, arguments, keywords);
  if (own.end != nullptr) own.end(begun);
  if (own.tell != nullptr && result != nullptr && PyTuple_Size(arguments) > 0)
    own.tell(PyTuple_GetItem(arguments, 0), PyObject_IsTrue(result), place_of_call());
  return result;
}

}  // namespace

// Gives a builtin function that looks like `original`, a method with a `self` of its own as pybind11's are.
// It calls that between begin() and end(what that gave), and then tell(the object, whether the result is
// true, the place of the call). Each may be null. The caller keeps `original` and the texts alive.
OPSCOPE_HOOK void* opscope_python_stand_in(void* original, void* self, void* module, const char* name,
                                           const char* doc, uint64_t (*begin)(), void (*end)(uint64_t),
                                           void (*tell)(const void*, int, uint64_t)) {
  constexpr int kAnyArguments = 3;  // METH_VARARGS | METH_KEYWORDS
  if (stand_in_count == stand_ins.size() || std::ranges::count(stand_ins, self, &StandIn::self) > 0) {
    Py_IncRef(original);
    return original;
  }
  const auto function =
      reinterpret_cast<decltype(PyMethodDef::function)>(reinterpret_cast<void (*)()>(call_original));
  StandIn& added = stand_ins[stand_in_count++];
  added = {{name, function, kAnyArguments, doc}, original, self, begin, end, tell};
  return PyCFunction_NewEx(&added.method, self, module);
}
