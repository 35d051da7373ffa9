#pragma once

#include <sys/types.h>

// What the hooks use of Python's stable ABI, which the interpreter exports. So one build serves every Python.
struct PyMethodDef {
  const char* name;
  void* (*function)(void* self, void* argument);
  int flags;
  const char* doc;
};
inline constexpr int kOneArgument = 8;  // METH_O

#define OPSCOPE_FROM_PYTHON extern "C" __attribute__((weak, visibility("default")))
OPSCOPE_FROM_PYTHON void* Py_BuildValue(const char* format, ...);
OPSCOPE_FROM_PYTHON void Py_DecRef(void* object);
OPSCOPE_FROM_PYTHON void Py_IncRef(void* object);
OPSCOPE_FROM_PYTHON char* PyByteArray_AsString(void* bytes);
OPSCOPE_FROM_PYTHON ssize_t PyByteArray_Size(void* bytes);
OPSCOPE_FROM_PYTHON char* PyBytes_AsString(void* bytes);
OPSCOPE_FROM_PYTHON void* PyBytes_FromStringAndSize(const char* data, ssize_t size);
OPSCOPE_FROM_PYTHON void* PyCFunction_NewEx(PyMethodDef* method, void* self, void* module);
OPSCOPE_FROM_PYTHON void* PyDict_GetItem(void* dictionary, void* key);
OPSCOPE_FROM_PYTHON void* PyDict_GetItemString(void* dictionary, const char* key);
OPSCOPE_FROM_PYTHON void PyErr_Clear();
OPSCOPE_FROM_PYTHON void PyErr_Fetch(void** type, void** value, void** traceback);
OPSCOPE_FROM_PYTHON void PyErr_Restore(void* type, void* value, void* traceback);
OPSCOPE_FROM_PYTHON void* PyEval_GetFrame();
OPSCOPE_FROM_PYTHON void* PyFrame_GetBack(void* frame);  // not of that ABI, but the same since 3.9
OPSCOPE_FROM_PYTHON int PyFrame_GetLineNumber(void* frame);
OPSCOPE_FROM_PYTHON long PyLong_AsLong(void* number);
OPSCOPE_FROM_PYTHON unsigned long long PyLong_AsUnsignedLongLongMask(void* number);
OPSCOPE_FROM_PYTHON void* PyLong_FromVoidPtr(void* address);
OPSCOPE_FROM_PYTHON void* PyObject_Call(void* callable, void* arguments, void* keywords);
OPSCOPE_FROM_PYTHON void* PyObject_CallFunction(void* callable, const char* format, ...);
OPSCOPE_FROM_PYTHON void* PyObject_CallFunctionObjArgs(void* callable, ...);
OPSCOPE_FROM_PYTHON int PyObject_IsTrue(void* object);
OPSCOPE_FROM_PYTHON void* PyTuple_GetItem(void* tuple, ssize_t at);
OPSCOPE_FROM_PYTHON ssize_t PyTuple_Size(void* tuple);
