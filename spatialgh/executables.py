"""`jax.jit` for the package's own functions, whose executables are kept on disk for later processes.

JAX's persistent cache is one for the whole process, so it belongs to the user. It also traces and lowers a function
before it can look it up. Here a call is looked up by its description: the function, its static arguments, the shapes
of the others, and the versions of all code behind them. A user's class has no version, so a call that involves one
is traced in every process, and looked up by the program that results.
"""

import dataclasses
import hashlib
import os
import pickle
import pkgutil
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache, wraps
from importlib.metadata import version
from operator import attrgetter
from pathlib import Path
from types import FunctionType
from typing import Any

import jax
import numpy as np
from jax._src.config import enable_compilation_cache
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.tree_util import PyTreeDef

from spatialgh.caches import DiskCache

LIBRARIES = ("jax", "jaxlib", "numpy", "numpyro", "optax", "scipy")
MOST_LOADED = 256  # executables in memory
_settings = attrgetter(
    "jax_enable_x64",
    "jax_default_device",
    "jax_default_matmul_precision",
    "jax_default_prng_impl",
    "jax_random_seed_offset",
    "jax_threefry_partitionable",
)
# This is read on import, since the files may change under a process that goes on running the old code.
_SOURCE = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))).hexdigest()


def cached_jit(static_argnums: int | tuple[int, ...] = ()) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator like `jax.jit`, for a function of positional arguments.

    Every shape of the arguments is compiled and kept, so a caller gives it batches of a fixed size.
    """
    static = (static_argnums,) if isinstance(static_argnums, int) else static_argnums

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        jitted = jax.jit(function, static_argnums=static, keep_unused=True)

        @wraps(function)
        def call(*arguments: Any) -> Any:
            arrays = [argument for index, argument in enumerate(arguments) if index not in static]
            leaves, tree = jax.tree.flatten(arrays)
            if jax.config.jax_disable_jit or any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
                return jitted(*arguments)
            fixed, types = tuple(arguments[index] for index in static), tuple(map(jax.typeof, leaves))
            slot = _slot(function, static, fixed, tree, types, _settings(jax.config))
            with slot.lock:
                if slot.executable is None:
                    slot.executable = _executable(slot.signature, lambda: jitted.lower(*arguments), arrays)
            return slot.executable(*arrays)

        return call

    return decorate


@dataclasses.dataclass
class _Slot:
    """The place of one executable in memory. Threads that need it wait for the first to load it."""

    signature: tuple[Any, ...]
    executable: Any = None
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)


@lru_cache(MOST_LOADED)
def _slot(*signature: Any) -> _Slot:
    return _Slot(signature)


def _executable(signature: tuple[Any, ...], lower: Callable[[], Any], arrays: list[Any]) -> Any:
    """Load the executable of a call, or else compile and store it. A call's entry holds the key of its program's."""
    disk, call = DiskCache.chosen(), None
    if disk is None:
        return lower().compile()
    with suppress(_UnversionedError):
        call = repr((_platform(), _SOURCE, _described(signature)))
    if call and (key := disk.read(call)) and (executable := _loaded(disk, key.decode(), arrays)):
        return executable
    lowered = lower()
    text = lowered.as_text()
    routines = re.findall(r"custom_call @(\w+)\(", text)
    if any("callback" in name for name in routines):  # a user's density may call Python
        return lowered.compile()
    constants = [np.asarray(constant).tobytes() for constant in lowered._lowering.const_args]
    program = hashlib.sha256(repr((_platform(), signature[-2:], lowered.out_tree, text, constants)).encode())
    if not (executable := _loaded(disk, program.hexdigest(), arrays)):
        with enable_compilation_cache(False):  # in this thread. What JAX's cache returns cannot be stored again.
            executable = lowered.compile()
        code, _, results = serialize(executable)
        disk.write(program.hexdigest(), pickle.dumps((code, results)))
    if call and all(name.startswith("cpu_") for name in routines):  # only lowering links others, such as LAPACK's
        disk.write(call, program.hexdigest().encode())
    return executable


def _loaded(disk: DiskCache, key: str, arrays: list[Any]) -> Any:
    if (entry := disk.read(key)) is None:
        return None
    (code, results), device = pickle.loads(entry), _device()
    return deserialize_and_load(code, jax.tree.structure((tuple(arrays), {})), results, device.client, [device])


def _device() -> Any:
    chosen = jax.config.jax_default_device
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def _platform() -> tuple[Any, ...]:
    device = _device()
    return *_host(), os.environ.get("XLA_FLAGS"), device.id, device.device_kind, device.client.platform_version


@cache
def _host() -> tuple[Any, ...]:
    """Machines may share a home, and code for one processor can crash another."""
    from llvmlite import binding

    processor = binding.get_process_triple(), binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    return *processor, sys.version, *map(version, LIBRARIES)


class _UnversionedError(Exception):
    """A value's behaviour may differ between processes, in a way that no description shows."""


def _described(value: Any) -> Any:
    """Return nested lists of text, which are equal in two processes only if the value behaves the same in both."""
    match value:
        case None | bool() | int() | float() | str() | jax.core.ShapedArray() | jax.Device():
            return repr(value)
        case tuple() | list():
            return [_name(type(value)), *map(_described, value)]
        case PyTreeDef():
            return _described([value.node_data(), *value.children()])
        case type() | FunctionType():
            return _name(value)
        case _ if dataclasses.is_dataclass(value):
            return [_name(type(value)), *(_described(getattr(value, f.name)) for f in dataclasses.fields(value))]
    raise _UnversionedError


def _name(value: Any) -> str:
    """Return the name of a class or function, if that finds this very one in code whose version is known."""
    name = f"{value.__module__}:{value.__qualname__}"
    if str(value.__module__).partition(".")[0] in ("builtins", "spatialgh", *LIBRARIES):
        with suppress(AttributeError, ValueError):
            found = pkgutil.resolve_name(name)
            if value is found or value is getattr(found, "__wrapped__", None):
                return name
    if value is type(None):
        return name
    raise _UnversionedError
