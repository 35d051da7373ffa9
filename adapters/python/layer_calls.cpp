// Builtin functions for a layer's entry and exit. They serve most calls alone, as Python that runs once in a
// layer finds the caches cold and takes microseconds.

#include <pthread.h>

#include <cstddef>
#include <cstring>

#include "../torch/named_range.hpp"
#include "stable_abi.hpp"

namespace {

using Enter = uint64_t(uint32_t* site, const char* name, size_t length);
using Leave = void(uint64_t scope);

// As in steps.py.
struct StepState {
  bool are_known;
  bool is_training;   // a layer has been called with gradients in this step
  bool has_calls;     // with or without them
  pthread_t updater;  // the thread of the last update, or 0 where any may be the steps'
};

// As in layers.py, which keeps the objects alive.
struct Parts {
  Enter* enter;
  Leave* leave;
  int (*open_updates)();
  StepState* steps;
  void* nested_sites;     // a dictionary, by a layer's id()
  void* outermost_sites;  // the same, each with whether the layer has parameters
  void* has_gradients;    // a function
  void* on_call;          // takes a layer and its caller's id(), and gives a site and a step's handle
  void* on_return;        // takes that handle
  void* nothing;          // None
};
Parts parts;

struct Call {
  void* caller;
  uint64_t scope;
  uint64_t step;
  bool has_scope;
};

thread_local void* innermost_layer = nullptr;

void* none() {
  Py_IncRef(parts.nothing);
  return parts.nothing;
}

// A call with no gradients that comes before those with them may evaluate the model.
bool is_of_training() {
  parts.steps->has_calls = true;
  if (parts.steps->is_training) return true;
  // An optimizer's closure belongs to the step that is ending.
  if (parts.open_updates() > 0) return true;
  void* const answer = PyObject_CallFunctionObjArgs(parts.has_gradients, nullptr);
  parts.steps->is_training = answer != nullptr && PyObject_IsTrue(answer) == 1;
  if (answer == nullptr) PyErr_Clear();
  Py_DecRef(answer);
  return parts.steps->is_training;
}

// `site` is a bytearray: an opscope_site's state, and then the name.
void* begin(void* layer, void* site, uint64_t step, bool has_scope) {
  const Call call{innermost_layer, 0, step, has_scope};
  void* const result = PyBytes_FromStringAndSize(reinterpret_cast<const char*>(&call), sizeof call);
  if (result == nullptr) return nullptr;
  innermost_layer = layer;
  if (!has_scope) return result;
  char* const bytes = PyByteArray_AsString(site);
  const auto length = static_cast<size_t>(PyByteArray_Size(site)) - sizeof(uint32_t);
  const uint64_t scope = parts.enter(reinterpret_cast<uint32_t*>(bytes), bytes + sizeof(uint32_t), length);
  std::memcpy(PyBytes_AsString(result) + offsetof(Call, scope), &scope, sizeof scope);
  return result;
}

void* site_of(void* layer, void* sites) {
  void* const key = PyLong_FromVoidPtr(layer);
  void* const site = key != nullptr ? PyDict_GetItem(sites, key) : nullptr;
  Py_DecRef(key);
  return site;
}

void* enter(void* /*self*/, void* layer) {
  const uint64_t kinds = __atomic_load_n(&opscope_enabled_kinds, __ATOMIC_RELAXED);
  const bool has_scope = (kinds >> OPSCOPE_KIND_MODULE & 1) != 0;
  if (!has_scope && (kinds == 0 || (parts.steps->are_known && parts.steps->is_training))) return none();
  if (innermost_layer != nullptr) {
    if (!has_scope) return none();
    if (void* const site = site_of(layer, parts.nested_sites)) return begin(layer, site, 0, true);
  } else if (void* const known = parts.steps->are_known ? site_of(layer, parts.outermost_sites) : nullptr) {
    if (parts.steps->updater != 0 && parts.steps->updater != pthread_self())
      return begin(layer, PyTuple_GetItem(known, 0), 0, has_scope);
    if (PyObject_IsTrue(PyTuple_GetItem(known, 1)) == 0 || is_of_training())
      return has_scope ? begin(layer, PyTuple_GetItem(known, 0), 0, true) : none();
  }
  void* const caller = PyLong_FromVoidPtr(innermost_layer);
  void* const answer =
      caller != nullptr ? PyObject_CallFunctionObjArgs(parts.on_call, layer, caller, nullptr) : nullptr;
  Py_DecRef(caller);
  if (answer == nullptr) return nullptr;
  void* const result = begin(layer, PyTuple_GetItem(answer, 0),
                             PyLong_AsUnsignedLongLongMask(PyTuple_GetItem(answer, 1)), has_scope);
  Py_DecRef(answer);
  return result;
}

void* leave(void* /*self*/, void* entered) {
  Call call{};
  std::memcpy(&call, PyBytes_AsString(entered), sizeof call);
  innermost_layer = call.caller;
  if (call.has_scope) parts.leave(call.scope);
  return call.step != 0
             ? PyObject_CallFunction(parts.on_return, "K", static_cast<unsigned long long>(call.step))
             : none();
}

}  // namespace

// Gives enter(layer), and leave(what that gave, unless it gave None).
OPSCOPE_HOOK void* opscope_python_layer_calls(const Parts* given) {
  static PyMethodDef methods[] = {{"opscope_enter_layer", enter, kOneArgument},
                                  {"opscope_leave_layer", leave, kOneArgument}};
  parts = *given;
  return Py_BuildValue("NN", PyCFunction_NewEx(&methods[0], nullptr, nullptr),
                       PyCFunction_NewEx(&methods[1], nullptr, nullptr));
}
