#pragma once

#include <Python.h>

namespace opscope::python {

// The type opscope.scope, as a new reference; null with an exception set. It is written on Python's C
// interface alone, as nanobind's dispatch would double the cost of a scope.
PyObject* make_scope_type();

}  // namespace opscope::python
