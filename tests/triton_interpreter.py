"""Stands in for a GPU. Only the call of jax-triton is replaced, so grids, strides, gradients and sharding are real.

It is stricter than a GPU: a kernel fails if it reads outside its inputs, or does not write each output exactly once.
"""

import functools
import threading

import jax
import ml_dtypes
import numpy as np
import triton.language as tl
from triton.runtime import interpreter

from bert_jax.model.kernels import choice, launch

TYPES = {"float32": tl.float32, "bfloat16": tl.bfloat16, "int32": tl.int32, "uint32": tl.uint32}
BUILDER = interpreter.interpreter_builder
LOCK = threading.Lock()  # the interpreter's state is global, and each device calls from a thread of its own


def install():
    choice.compute_capability = lambda: 90
    launch.run = lambda kernel, plan, programs, inputs, outputs: jax.pure_callback(
        functools.partial(interpret, kernel, plan, programs, outputs), outputs, *inputs
    )
    _mend_interpreter()


def interpret(kernel, plan, programs, shapes, *inputs):
    inputs = [np.array(x, order="C") for x in inputs]
    outputs = [np.zeros(x.shape, x.dtype) for x in shapes]
    writes = [np.zeros(x.size, int) for x in outputs]

    def load(pointers, mask, *rest):
        _locate(pointers, mask, inputs)
        return type(BUILDER).create_masked_load(BUILDER, pointers, mask, *rest)

    def store(pointers, value, mask, *rest):
        number, elements = _locate(pointers, mask, outputs)
        np.add.at(writes[number], elements, 1)
        return type(BUILDER).create_masked_store(BUILDER, pointers, value, mask, *rest)

    with LOCK, np.errstate(over="ignore"):
        BUILDER.create_masked_load, BUILDER.create_masked_store = load, store
        kernel[(programs,)](*map(_pointer, inputs + outputs), plan=plan)
    assert all((count == (x.ndim > 1)).all() for x, count in zip(outputs, writes, strict=True))  # 1-D: a placeholder
    return outputs


def _pointer(array):
    kind = tl.pointer_type(TYPES[array.dtype.name])
    return tl.tensor(interpreter.TensorHandle(np.array([array.ctypes.data], np.uint64), kind), kind)


def _locate(pointers, mask, arrays):
    """Which array some addresses lie in, and which of its elements they are."""
    addresses = pointers.data[mask.data.astype(bool)].astype(np.int64)
    if not addresses.size:
        return 0, addresses
    low, high = addresses.min(), addresses.max()
    for number, array in enumerate(arrays):
        if array.ctypes.data <= low and high < array.ctypes.data + array.nbytes:
            return number, (addresses - array.ctypes.data) // array.itemsize
    raise IndexError("out of bounds")


def _mend_interpreter():
    """It multiplies bfloat16's bits as integers, rounds towards zero, and fails on a loop's bounds with new NumPy."""
    cast, dot, patch_tensor = BUILDER.cast_impl, BUILDER.create_dot, interpreter._patch_lang_tensor

    def cast_impl(x, kind):
        if (x.dtype.scalar, kind.scalar) == (tl.float32, tl.bfloat16):
            return interpreter.TensorHandle(x.data.astype(ml_dtypes.bfloat16).view(np.uint16), tl.bfloat16)
        if (x.dtype.scalar, kind.scalar) == (tl.bfloat16, tl.float32):
            return interpreter.TensorHandle(x.data.view(ml_dtypes.bfloat16).astype(np.float32), tl.float32)
        return cast(x, kind)

    def patch_lang_tensor(tensor, scope):
        patch_tensor(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    BUILDER.cast_impl, interpreter._patch_lang_tensor = cast_impl, patch_lang_tensor
    BUILDER.create_dot = lambda a, b, *rest: dot(cast_impl(a, tl.float32), cast_impl(b, tl.float32), *rest)
    # For speed: it would look for overflows that it never reports, and patch Triton anew at each call of a helper.
    BUILDER.options = type(BUILDER.options)(sanitize_overflow=False)
    interpreter._patch_lang(tl.zeros.fn)
    interpreter.InterpretedFunction.__call__ = lambda self, *args, **kwargs: self.rewrite()(*args, **kwargs)
