"""Compile LLVM modules for this processor, cache them on disk, and call them."""

import ctypes
import hashlib
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
import pytensor
from llvmlite import ir
from numpy.typing import NDArray

from bayes_models.common.atomic_write import replace_atomically
from bayes_models.compiler.emitter import (
    CODE,
    DOUBLE,
    INTEGER,
    OUT_OF_MEMORY,
    POINTER,
    Buffer,
    Value,
    define_function,
)

_DIGEST_SIZE = 32
KERNEL_TYPE = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, *[ctypes.c_void_p] * 3
)
KERNEL_ARGUMENT_TYPES = [POINTER, INTEGER, POINTER, POINTER, POINTER]

_lock = threading.RLock()
# Machine code is never unloaded, because samplers and other modules hold its address.
_engines: dict[str, Any] = {}
_kernels: dict[Hashable, NativeFunction] = {}


class NativeFunction(NamedTuple):
    symbol: str
    address: int

    def __call__(
        self, record: NDArray, parameters: NDArray, output: NDArray, auxiliary: Any = None
    ) -> int:
        """Run a kernel on each row of `parameters`, and return its status."""
        arrays = [np.ascontiguousarray(x, float) for x in (parameters, auxiliary)]
        addresses = [array.ctypes.data for array in (*arrays, output)]
        status = KERNEL_TYPE(self.address)(record.ctypes.data, len(parameters), *addresses)
        if status == OUT_OF_MEMORY:
            raise MemoryError("A kernel could not allocate its workspace.")
        return status


class KernelArguments(NamedTuple):
    """What every kernel receives."""

    record: Any  # the data, as the record type of the kernel with a `Buffer` for each array
    row_count: Value  # of `parameters`: subjects or draws
    parameters: Buffer
    auxiliary: Buffer  # noise, or the adjoint of an output
    output: Buffer


@cache
def get_host() -> dict[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name in ("PyMem_RawMalloc", "PyMem_RawFree"):
        llvm.add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
    return {"cpu": llvm.get_host_cpu_name(), "features": llvm.get_host_cpu_features().flatten()}


def get_native_width() -> int:
    """Return the doubles in a vector. Wider vectors work, but cause register spills."""
    return 8 if "+avx512f" in get_host()["features"] else 4


def get_cache_directory() -> Path:
    return Path(pytensor.config.base_compiledir) / "bayes_models"


def _create_target_machine() -> Any:
    host = get_host()
    return llvm.Target.from_default_triple().create_target_machine(opt=2, jit=True, **host)


def _compile_source(source: str) -> bytes:
    machine = _create_target_machine()
    module = llvm.parse_assembly(source)
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def _load_object_code(source: str, key: str) -> bytes:
    """Read the cached code, or compile and cache it if the file is missing or damaged."""
    path = get_cache_directory() / f"{key}.bin"
    with suppress(OSError):
        content = path.read_bytes()
        code = content[_DIGEST_SIZE:]
        if hashlib.sha256(code).digest() == content[:_DIGEST_SIZE]:
            return code
    code = _compile_source(source)
    # A cache that cannot be written costs only time.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(hashlib.sha256(code).digest() + code)
    return code


def compile_function(key: Hashable, emit: Callable[[ir.Module], None]) -> NativeFunction:
    """Compile the function named "main" that `emit` adds to a module, once for each `key`.

    The disk cache is keyed by the generated code and the processor, so it is never stale.
    """
    with _lock:
        if key not in _kernels:
            module = ir.Module()
            emit(module)
            source = str(module)
            target = f"{llvm.get_process_triple()} {get_host()} {llvm.llvm_version_info}"
            digest = hashlib.sha256(f"{target} {source}".encode()).hexdigest()
            symbol = f"bayes_models_{digest}"
            if symbol not in _engines:
                code = _load_object_code(source.replace('@"main"', f"@{symbol}"), digest)
                engine = llvm.create_mcjit_compiler(
                    llvm.parse_assembly(""), _create_target_machine()
                )
                engine.add_object_file(llvm.ObjectFileRef.from_data(code))
                engine.finalize_object()
                _engines[symbol] = engine
            address = _engines[symbol].get_function_address(symbol)
            # Numba's cached code refers to the function by this name.
            llvm.add_symbol(symbol, address)
            _kernels[key] = NativeFunction(symbol, address)
        return _kernels[key]


def compile_kernel(
    key: Hashable, record_type: type[Any], emit: Callable[[KernelArguments], None]
) -> NativeFunction:
    """Compile a function with the signature that `NativeFunction` calls."""

    def emit_module(module: ir.Module) -> None:
        with define_function(module, "main", KERNEL_ARGUMENT_TYPES) as arguments:
            record, row_count, *buffers = arguments
            for pointer in (record, *buffers):
                pointer.add_attribute("noalias")
            emit(
                KernelArguments(
                    open_record(record_type, record), Value(row_count), *map(Buffer, buffers)
                )
            )

    return compile_function(key, emit_module)


# The annotations of a record's fields. In a kernel they are a `Value` and three types of `Buffer`.
type Size = Any
type Doubles = Any
type Indices = Any
type Codes = Any
_FIELD_TYPES = {
    Doubles: (np.float64, DOUBLE),
    Indices: (np.int64, INTEGER),
    Codes: (np.int32, CODE),
}


def pack_record(record: Any) -> NDArray[np.int64]:
    """Copy a named tuple into one array: its sizes and its arrays' offsets, and then the arrays.

    The result holds no addresses, so it can be copied, pickled and used as a PyTensor variable.
    """
    header = np.empty(len(record), np.int64)
    parts = [header]
    for index, field_type in enumerate(type(record).__annotations__.values()):
        if field_type is Size:
            header[index] = record[index]
            continue
        values = np.asarray(record[index], _FIELD_TYPES[field_type][0]).ravel()
        header[index] = sum(map(len, parts))
        parts.append(np.append(values, np.zeros(values.size % 2, values.dtype)).view(np.int64))
    return np.concatenate(parts)


def open_record(record_type: type[Any], address: Any) -> Any:
    header = Buffer(address, INTEGER)
    fields = [
        header[index]
        if field_type is Size
        else Buffer((header + header[index]).address, _FIELD_TYPES[field_type][1])
        for index, field_type in enumerate(record_type.__annotations__.values())
    ]
    return record_type(*fields)
