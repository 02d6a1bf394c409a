"""LAPACK's `dtpqrt`, called without Python's global lock, which SciPy's own wrapper holds."""

import ctypes

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cython_lapack

Doubles = NDArray[np.float64]


def _address() -> int:
    capsule = cython_lapack.__pyx_capi__["dtpqrt"]
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    if not signature.startswith(b"void (int *, int *, int *, int *, "):
        raise ImportError("Fitline needs a SciPy whose Cython LAPACK takes 32-bit integers")
    return int(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature))


_dtpqrt = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 12)(_address())


def tpqrt(r: Doubles, rows: Doubles, panel: int, step: int) -> Doubles:
    """The triangular factor of the square `r` stacked on `rows`, which may be overwritten.
    Takes `step` rows at a time."""
    r, rows = np.array(r, np.float64, order="F"), np.require(rows, np.float64, ["F", "W", "A"])
    height, width = rows.shape
    if r.shape != (width, width) or not 1 <= panel <= width:
        raise ValueError("the shapes do not fit")
    reflectors, work = np.empty((2, panel * width))
    ldb, n, zero, nb, info = map(_by_reference, (height, width, 0, panel, 0))
    a, b, t, scratch = (array.ctypes.data for array in (r, rows, reflectors, work))
    for start in range(0, height, step):
        m = _by_reference(min(step, height - start))
        _dtpqrt(m, n, zero, nb, a, n, b + start * rows.itemsize, ldb, t, nb, scratch, info)
    return r


def _by_reference(value: int) -> object:
    return ctypes.byref(ctypes.c_int(value))
