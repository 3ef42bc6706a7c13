"""Numba decorators for inner loops.

Numba counts references to every array that is passed to a function or read from a tuple. The
atomic operations can take most of a loop's time. Without its runtime (`_nrt=False`) it does not,
and a function cannot allocate arrays, so the caller supplies them.
"""

import importlib
import sys

from numba import njit

BLAS_MODULE = "scipy.linalg.cython_blas"

_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": True, "no_cfunc_wrapper": True}

# For a function that Python calls.
jit_kernel = njit(cache=True, nogil=True, **_OPTIONS)
# For one that only kernels call. LLVM inlines it, which compiles faster than `inline="always"`.
jit_inline = njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


def _import_array_math_without_blas() -> None:
    """Numba imports SciPy's linear algebra, 25 MB, only to see whether `np.convolve` can use it."""
    if BLAS_MODULE not in sys.modules:
        sys.modules[BLAS_MODULE] = None  # type: ignore[assignment]  # makes its import fail
        try:
            importlib.import_module("numba.np.arraymath")
        finally:
            del sys.modules[BLAS_MODULE]


_import_array_math_without_blas()
