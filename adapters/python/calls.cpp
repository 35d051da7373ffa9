// Hears the calls of a Python object that is written in C, and leaves its type and the stack as they are.

#include <cstddef>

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
