/* The floor under a Python scope: a context manager in the C API that takes a name and does nothing. */

#include <Python.h>

static PyObject* enter(PyObject* self, PyObject* unused) {
  (void)unused;
  return Py_NewRef(self);
}

static PyObject* leave(PyObject* self, PyObject* const* arguments, Py_ssize_t count) {
  (void)self, (void)arguments, (void)count;
  Py_RETURN_FALSE;
}

static PyObject* make(PyObject* type, PyObject* const* arguments, size_t count, PyObject* keywords) {
  (void)arguments, (void)count, (void)keywords;
  return PyObject_New(PyObject, (PyTypeObject*)type);
}

static PyMethodDef methods[] = {{"__enter__", enter, METH_NOARGS, NULL},
                                {"__exit__", (PyCFunction)(void (*)(void))leave, METH_FASTCALL, NULL},
                                {NULL, NULL, 0, NULL}};

static PyTypeObject scope_type = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "empty_scope.scope",
                                  .tp_basicsize = sizeof(PyObject), .tp_methods = methods,
                                  .tp_new = PyType_GenericNew, .tp_vectorcall = make};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "empty_scope"};

PyMODINIT_FUNC PyInit_empty_scope(void) {
  PyObject* module = PyModule_Create(&definition);
  if (module != NULL && PyModule_AddType(module, &scope_type) < 0) Py_CLEAR(module);
  return module;
}
