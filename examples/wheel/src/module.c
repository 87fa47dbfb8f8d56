#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "saxpy.h"

static PyObject *call_saxpy(PyObject *module, PyObject *arguments)
{
    float a;
    Py_buffer x, y;
    if (!PyArg_ParseTuple(arguments, "fy*w*", &a, &x, &y))
        return NULL;
    const char *error = x.len == y.len ? saxpy(x.len / sizeof(float), a, x.buf, y.buf) : "x and y differ in length";
    PyBuffer_Release(&x);
    PyBuffer_Release(&y);
    if (error)
        return PyErr_Format(PyExc_RuntimeError, "%s", error);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {{"saxpy", call_saxpy, METH_VARARGS}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", NULL, 0, functions};

PyMODINIT_FUNC PyInit__native(void)
{
    return PyModuleDef_Init(&definition);
}
