"""SciPy's BLAS and LAPACK, callable from numba kernels.

The routines are bound by symbol, because a ctypes pointer in a global would keep numba from caching
a kernel on disk. Fortran takes every argument by address: `ref` makes one for a scalar, `at` for an
array element.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic
from scipy import linalg  # noqa: F401  (loads the BLAS before the thread pools are listed)
from threadpoolctl import ThreadpoolController

from spatialgh.cluster import beside_others

LOWER, LEFT, RIGHT, PLAIN, TRANSPOSE, NON_UNIT = map(ord, "LLRNTN")
FEWEST_SHARED = 30_000_000  # multiplications in a dense step

_intrinsic: Any = intrinsic  # callers leave out the typing context, which its signature does not show
_POOLS = ThreadpoolController()
_THREADS = min((pool["num_threads"] for pool in _POOLS.select(user_api="blas").info()), default=1)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep BLAS to one thread: on blocks as small as supernodes, more threads are slower."""
    with _POOLS.limit(limits=1, user_api="blas"):
        yield


def threads_for(operations: int) -> AbstractContextManager[Any]:
    """Give BLAS its threads back for one dense step, if that is large enough to gain from them.

    Their number is one for the whole process, and moves its sums. So threads that work side by side leave it alone.
    """
    wanted = operations > FEWEST_SHARED and not beside_others()
    return _POOLS.limit(limits=_THREADS, user_api="blas") if wanted else nullcontext()


def _bind(library: str, name: str, arguments: int) -> Any:
    symbol = f"spatialgh_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return types.ExternalFunction(symbol, types.void(*[types.voidptr] * arguments))


gemm = _bind("blas", "dgemm", 13)
symm = _bind("blas", "dsymm", 12)
syrk = _bind("blas", "dsyrk", 10)
trsm = _bind("blas", "dtrsm", 11)
potrf = _bind("lapack", "dpotrf", 5)
potri = _bind("lapack", "dpotri", 5)


@_intrinsic
def ref(typing_context: Any, value: Any) -> Any:
    """Return the address of a copy of `value` on the stack: a double, or a 32-bit integer or character."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = types.float64 if isinstance(value, types.Float) else types.int32
        slot = cgutils.alloca_once_value(builder, context.cast(builder, arguments[0], value, kind))
        return builder.bitcast(slot, ir.IntType(8).as_pointer())

    return types.voidptr(value), generate


@_intrinsic
def at(typing_context: Any, array: Any, offset: Any) -> Any:
    """Return the address of element `offset` of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())

    return types.voidptr(array, offset), generate
