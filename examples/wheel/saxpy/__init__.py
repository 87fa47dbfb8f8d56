"""a * x + y, on a CPU or on a GPU."""

from array import array

from saxpy import _native


def saxpy(a: float, x: "list[float]", y: "list[float]") -> "list[float]":
    result = array("f", y)
    _native.saxpy(a, array("f", x), result)
    return result.tolist()
