#include "scope_type.hpp"

#include <frameobject.h>
#include <opscope/opscope.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>
#include <vector>

namespace opscope::python {
namespace {

struct Entry {
  uint64_t id;  // 0 for one that is not recorded
  bool is_asynchronous;
  const void* owner;  // the asyncio task, or else the thread
};

// One object may be entered again before it is left, by recursion, by other threads or by other tasks.
struct Scope {
  PyObject ob_base;
  PyObject* name;
  opscope_kind kind;
  uint32_t open;
  Entry first;
  std::vector<Entry>* more;
};

PyObject* asyncio_name = nullptr;
PyObject* running_loop = nullptr;  // asyncio's functions, once the program has imported it
PyObject* current_task = nullptr;
Py_ssize_t modules_seen = 0;

bool find_asyncio() {
  PyObject* const modules = PyImport_GetModuleDict();
  if (std::exchange(modules_seen, PyDict_GET_SIZE(modules)) == PyDict_GET_SIZE(modules)) return false;
  PyObject* const asyncio = PyDict_GetItem(modules, asyncio_name);
  if (asyncio == nullptr) return false;
  current_task = PyObject_GetAttrString(asyncio, "current_task");
  running_loop = current_task != nullptr ? PyObject_GetAttrString(asyncio, "_get_running_loop") : nullptr;
  // It may be half imported.
  if (running_loop == nullptr) modules_seen = 0;
  PyErr_Clear();
  return running_loop != nullptr;
}

// The result serves only as an identity. Null stands for None, and for a failure.
const void* identity_from(PyObject* function) {
  PyObject* const result = PyObject_CallNoArgs(function);
  if (result == nullptr) PyErr_Clear();
  Py_XDECREF(result);
  return result != Py_None ? result : nullptr;
}

// A task runs only inside a context that was entered for it, so until the next entry the answer "none" holds.
const void* running_task() {
  static std::pair<uint64_t, uint64_t> outside_tasks;
  const PyThreadState* const thread = PyThreadState_Get();
  const std::pair<uint64_t, uint64_t> now{thread->id, thread->context_ver};
  if (now == outside_tasks) return nullptr;
  if ((running_loop != nullptr || find_asyncio()) && identity_from(running_loop) != nullptr)
    return identity_from(current_task);
  outside_tasks = now;
  return nullptr;
}

// A plain function cannot wait, so its scope nests even inside a task, and the operators under it are its
// children. A generator, or a function that enters scopes for others, may be acting for a coroutine.
bool caller_may_wait() {
  PyFrameObject* const frame = PyEval_GetFrame();
  if (frame == nullptr) return true;
  PyCodeObject* const code = PyFrame_GetCode(frame);
  const char* const name = PyUnicode_AsUTF8(code->co_name);
  const bool may_wait =
      (code->co_flags & (CO_COROUTINE | CO_ITERABLE_COROUTINE | CO_ASYNC_GENERATOR | CO_GENERATOR)) != 0 ||
      name == nullptr || std::strstr(name, "enter") != nullptr;
  PyErr_Clear();
  Py_DECREF(code);
  return may_wait;
}

Entry begin_scope(const Scope& scope) {
  const void* const task = running_task();
  Entry entry{0, task != nullptr && caller_may_wait(), task != nullptr ? task : PyThreadState_Get()};
  if (opscope_is_recording_kind(scope.kind) == 0) return entry;
  Py_ssize_t length = 0;
  const char* name = PyUnicode_AsUTF8AndSize(scope.name, &length);
  PyObject* replaced = nullptr;
  if (name == nullptr) {
    PyErr_Clear();
    replaced = PyUnicode_AsEncodedString(scope.name, "utf-8", "replace");
    if (replaced == nullptr) return PyErr_Clear(), entry;
    name = PyBytes_AS_STRING(replaced);
    length = PyBytes_GET_SIZE(replaced);
  }
  const auto bytes = static_cast<size_t>(length);
  entry.id = entry.is_asynchronous ? opscope_async_begin(scope.kind, name, bytes, nullptr, 0).id
                                   : opscope_begin(scope.kind, name, bytes, nullptr, 0).id;
  Py_XDECREF(replaced);
  return entry;
}

void end_scope(const Entry& entry) {
  entry.is_asynchronous ? opscope_async_end({entry.id}) : opscope_end({entry.id});
}

// The caller's own newest entry. One that it made while nothing was recording is not there.
void end_one_of_several(Scope& scope) {
  const void* const task = running_task();
  const void* const owner = task != nullptr ? task : PyThreadState_Get();
  std::vector<Entry>& entries = *scope.more;
  const auto own = std::find_if(entries.rbegin(), entries.rend(),
                                [&](const Entry& entry) { return entry.owner == owner; });
  if (own == entries.rend()) return;
  const Entry entry = *own;
  entries.erase(std::next(own).base());
  --scope.open;
  end_scope(entry);
}

PyObject* enter(PyObject* self, PyObject* /*unused*/) {
  auto& scope = *reinterpret_cast<Scope*>(self);
  if (scope.open > 0 || opscope_is_recording_kind(scope.kind) != 0) {
    const Entry entry = begin_scope(scope);
    try {
      if (scope.open > 0 && scope.more == nullptr) scope.more = new std::vector<Entry>{scope.first};
      if (scope.more != nullptr) scope.more->push_back(entry);
    } catch (const std::bad_alloc&) {
      end_scope(entry);
      return PyErr_NoMemory();
    }
    scope.first = entry;
    ++scope.open;
  }
  Py_INCREF(self);
  return self;
}

PyObject* leave(PyObject* self, PyObject* const* /*exception*/, Py_ssize_t /*count*/) {
  auto& scope = *reinterpret_cast<Scope*>(self);
  if (scope.open > 0 && scope.more != nullptr) {
    end_one_of_several(scope);
  } else if (scope.open > 0) {
    scope.open = 0;
    end_scope(scope.first);
  }
  Py_RETURN_NONE;
}

PyObject* call_package(const char* function, PyObject* first, PyObject* second) {
  PyObject* const module = PyImport_ImportModule("opscope._decorate");
  PyObject* const result =
      module != nullptr ? PyObject_CallMethod(module, function, "OO", first, second) : nullptr;
  Py_XDECREF(module);
  return result;
}

PyObject* new_scope(PyTypeObject* type, PyObject* name, opscope_kind kind) {
  Scope* const scope = PyObject_New(Scope, type);
  if (scope == nullptr) return nullptr;
  Py_INCREF(name);
  scope->name = name;
  scope->kind = kind;
  scope->open = 0;
  scope->more = nullptr;
  return reinterpret_cast<PyObject*>(scope);
}

PyObject* construct_slowly(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  static const char* names[] = {"name", "kind", nullptr};
  PyObject* name = nullptr;
  const char* kind_name = "user";
  if (PyArg_ParseTupleAndKeywords(arguments, keywords, "O|s:scope", const_cast<char**>(names), &name,
                                  &kind_name) == 0)
    return nullptr;
  opscope_kind kind = OPSCOPE_KIND_USER;
  if (opscope_register_kind(kind_name, &kind) != OPSCOPE_OK)
    return PyErr_Format(PyExc_ValueError, "%s", opscope_last_error());
  if (PyUnicode_Check(name)) return new_scope(type, name, kind);
  if (PyCallable_Check(name) == 0)
    return PyErr_Format(PyExc_TypeError, "a scope's name must be a str, not %s", Py_TYPE(name)->tp_name);
  PyObject* const kind_text = PyUnicode_FromString(kind_name);
  PyObject* const decorated =
      kind_text != nullptr ? call_package("decorate_by_own_name", name, kind_text) : nullptr;
  Py_XDECREF(kind_text);
  return decorated;
}

PyObject* construct(PyObject* type, PyObject* const* arguments, size_t count_and_flag,
                    PyObject* keyword_names) {
  const Py_ssize_t count = PyVectorcall_NARGS(count_and_flag);
  if (count == 1 && keyword_names == nullptr && PyUnicode_Check(arguments[0])) [[likely]] {
    return new_scope(reinterpret_cast<PyTypeObject*>(type), arguments[0], OPSCOPE_KIND_USER);
  }
  PyObject* const positional = PyTuple_New(count);
  PyObject* const keywords = PyDict_New();
  bool is_whole = positional != nullptr && keywords != nullptr;
  for (Py_ssize_t at = 0; is_whole && at < count; ++at) {
    Py_INCREF(arguments[at]);
    PyTuple_SET_ITEM(positional, at, arguments[at]);
  }
  for (Py_ssize_t at = 0; is_whole && keyword_names != nullptr && at < PyTuple_GET_SIZE(keyword_names);
       ++at) {
    is_whole = PyDict_SetItem(keywords, PyTuple_GET_ITEM(keyword_names, at), arguments[count + at]) == 0;
  }
  PyObject* const scope =
      is_whole ? construct_slowly(reinterpret_cast<PyTypeObject*>(type), positional, keywords) : nullptr;
  Py_XDECREF(positional);
  Py_XDECREF(keywords);
  return scope;
}

PyObject* decorate(PyObject* self, PyObject* arguments, PyObject* /*keywords*/) {
  PyObject* function = nullptr;
  return PyArg_UnpackTuple(arguments, "scope", 1, 1, &function) != 0
             ? call_package("decorate", function, self)
             : nullptr;
}

PyObject* copy(PyObject* self, PyObject* /*unused*/) {
  const auto& scope = *reinterpret_cast<Scope*>(self);
  return new_scope(Py_TYPE(self), scope.name, scope.kind);
}

void destroy(PyObject* self) {
  auto& scope = *reinterpret_cast<Scope*>(self);
  Py_DECREF(scope.name);
  delete scope.more;
  PyObject_Free(self);
}

}  // namespace

PyObject* make_scope_type() {
  static PyMethodDef methods[] = {
      {"__enter__", enter, METH_NOARGS, nullptr},
      {"__exit__", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(leave)), METH_FASTCALL, nullptr},
      {"__copy__", copy, METH_NOARGS, nullptr},
      {}};
  // A static type, as the interpreter calls only an immutable one by its quickest way.
  static PyTypeObject type = {PyVarObject_HEAD_INIT(nullptr, 0)};
  type.tp_name = "opscope.scope";
  type.tp_doc =
      "scope(name, kind='user')\n--\n\nA timed range: a context manager, and a decorator of functions, "
      "coroutines and generators.";
  type.tp_basicsize = sizeof(Scope);
  type.tp_flags = Py_TPFLAGS_DEFAULT;
  type.tp_new = construct_slowly;
  type.tp_vectorcall = construct;
  type.tp_call = decorate;
  type.tp_dealloc = destroy;
  type.tp_methods = methods;
  asyncio_name = PyUnicode_InternFromString("asyncio");
  if (asyncio_name == nullptr || PyType_Ready(&type) < 0) return nullptr;
  Py_INCREF(&type);
  return reinterpret_cast<PyObject*>(&type);
}

}  // namespace opscope::python
