// Builtin functions for a layer's entry and exit. A call through ctypes takes ten times as long.

#include <cstddef>

#include "../torch/named_range.hpp"
#include "stable_abi.hpp"

namespace {

using Enter = uint64_t(uint32_t* site, const char* name, size_t length);
using Leave = void(uint64_t scope);

Enter* enter_layer = nullptr;
Leave* leave_layer = nullptr;

// `layer` is a bytearray: an opscope_site's state, and then the name.
void* enter(void* /*self*/, void* layer) {
  char* const bytes = PyByteArray_AsString(layer);
  const auto length = static_cast<size_t>(PyByteArray_Size(layer)) - sizeof(uint32_t);
  return PyLong_FromUnsignedLongLong(
      enter_layer(reinterpret_cast<uint32_t*>(bytes), bytes + sizeof(uint32_t), length));
}

void* leave(void* /*self*/, void* scope) {
  leave_layer(PyLong_AsUnsignedLongLong(scope));
  Py_IncRef(scope);
  return scope;
}

}  // namespace

// Gives enter(layer) and leave(what that gave), which call these two.
OPSCOPE_HOOK void* opscope_python_layer_calls(Enter* on_enter, Leave* on_leave) {
  static PyMethodDef methods[] = {{"opscope_enter_layer", enter, kOneArgument},
                                  {"opscope_leave_layer", leave, kOneArgument}};
  enter_layer = on_enter;
  leave_layer = on_leave;
  return Py_BuildValue("NN", PyCFunction_NewEx(&methods[0], nullptr, nullptr),
                       PyCFunction_NewEx(&methods[1], nullptr, nullptr));
}
