// Hears the calls of Python objects that are written in C, and adds no frame to the stack.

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

namespace {

struct Around {
  uint64_t (*begin)();
  void (*end)(uint64_t);
};
Around around{};

void* call_between(void* original, void* arguments, void* keywords) {
  const uint64_t begun = around.begin();
  void* const result = PyObject_Call(original, arguments, keywords);
  around.end(begun);
  return result;
}

}  // namespace

// Gives a builtin function that calls `original` between begin() and end(what that gave). It is for one
// function, whose texts the caller keeps alive.
OPSCOPE_HOOK void* opscope_python_call_between(void* original, const char* name, const char* doc,
                                               uint64_t (*begin)(), void (*end)(uint64_t)) {
  constexpr int kAnyArguments = 3;  // METH_VARARGS | METH_KEYWORDS
  static PyMethodDef method{};
  using Function = decltype(method.function);
  method = {name, reinterpret_cast<Function>(reinterpret_cast<void (*)()>(call_between)), kAnyArguments, doc};
  around = {begin, end};
  return PyCFunction_NewEx(&method, original, nullptr);
}
