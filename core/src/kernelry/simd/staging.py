"""Joins staged code to Numba: the types that both sides know, and `@staged`."""

import copy
import inspect
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)

from kernelry.simd.emitter import BUILDER, builder, setting
from kernelry.simd.memory import BYTES, WIDENED, Pointer
from kernelry.simd.values import Value

KernelFunction = Callable[[Any, Any, Any], Any]
"""`(arguments, task, thread)`, for Numba to compile."""


class PointerType(types.Type):
    """In Numba, a buffer can be indexed, moved on with `+`, and handed to staged code."""

    def __init__(self, dtype: str) -> None:
        self.element = dtype
        self.scalar = getattr(types, WIDENED.get(dtype, dtype))
        super().__init__(f"{dtype}*")


class ArgumentsType(types.Type):
    """A step's arguments: the address of their words, and what each name's words mean."""

    def __init__(self, signature: tuple[tuple[str, Any], ...]) -> None:
        self.fields: dict[str, tuple[int, types.Type]] = {}
        word = 0
        for name, kind in signature:
            self.fields[name] = word, _numba_type(kind)
            word += kind if isinstance(kind, int) else 1
        super().__init__(f"arguments{signature}")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return "arguments", ()


def _numba_type(kind: str | int) -> types.Type:
    if isinstance(kind, int):
        return types.UniTuple(types.int64, kind)
    return PointerType(kind[:-1]) if kind.endswith("*") else getattr(types, f"{kind}64")


@register_model(PointerType)
@register_model(ArgumentsType)
class _AddressModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: types.Type) -> None:
        super().__init__(manager, kind, BYTES)


class Arguments:
    """A step's arguments in staged code. Each is read from memory where it is used."""

    def __init__(self, words: ir.Value, kind: ArgumentsType) -> None:
        self.ir, self._kind = words, kind

    def __copy__(self) -> "Arguments":
        return Arguments(self.ir, self._kind)

    def __contains__(self, name: str) -> bool:
        return name in self._kind.fields

    def _read(self, word: int) -> Value:
        value = Pointer(self.ir, "int64")[word]
        value.ir.set_metadata("invariant.load", builder().module.add_metadata([]))
        return value

    def __getattr__(self, name: str) -> Any:
        word, kind = self._kind.fields[name]
        if isinstance(kind, types.UniTuple):
            return tuple(self._read(word + at) for at in range(kind.count))
        if isinstance(kind, PointerType):
            return Pointer.at(self._read(word), kind.element)
        return self._read(word).view(kind.name)


def _from_numba(context: Any, value: Any, kind: types.Type) -> Any:
    if isinstance(kind, ArgumentsType):
        return Arguments(value, kind)
    if isinstance(kind, PointerType):
        return Pointer(value, kind.element)
    if isinstance(kind, types.BaseTuple):
        items = (builder().extract_value(value, at) for at in range(len(kind)))
        return tuple(_from_numba(context, item, part) for item, part in zip(items, kind))
    if isinstance(kind, types.Integer):
        return Value(context.cast(builder(), value, kind, types.int64))
    return Value(value)


def _to_numba(context: Any, result: Any, kind: types.Type) -> Any:
    if result is None:
        return context.get_dummy_value()
    if isinstance(result, tuple):
        return context.make_tuple(builder(), kind, [item.ir for item in result])
    return builder().bitcast(result.ir, BYTES) if isinstance(result, Pointer) else result.ir


def _lowering(function: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, ir_builder: Any, signature: Any, values: Any) -> Any:
        with setting(BUILDER, ir_builder):
            operands = [_from_numba(context, *pair) for pair in zip(values, signature.args)]
            return _to_numba(context, function(*operands), signature.return_type)

    return lower


def staged(function: Callable[..., Any]) -> Any:
    """Make a staged function callable from Numba. It returns an int64 if annotated `-> Value`."""
    result = types.int64 if function.__annotations__.get("return") is Value else types.void

    def typer(context: Any, *kinds: types.Type) -> Any:
        return result(*map(types.unliteral, kinds)), _lowering(function)

    # Numba reads the parameters off the typer, and would pack `*kinds` into one tuple.
    names = ["_context", *inspect.signature(function).parameters]
    parameters = [
        inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names
    ]
    typer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    typer.__name__ = function.__name__
    return intrinsic(typer)


def outlined(function: Callable[..., None], *operands: Any) -> None:
    """Call a staged function that is compiled by itself, and so has all registers to itself.

    Inlined, the constants of one stage of a kernel can crowd out the sums of the next. The function
    may use no values but these operands: arguments, pointers and `Value`s.
    """
    caller, given = builder(), [operand.ir for operand in operands]
    kind = ir.FunctionType(ir.VoidType(), [value.type for value in given])
    callee = ir.Function(caller.module, kind, caller.module.get_unique_name("stage"))
    callee.attributes.add("noinline")
    with setting(BUILDER, ir.IRBuilder(callee.append_basic_block())):
        parameters = [copy.copy(operand) for operand in operands]
        for parameter, value in zip(parameters, callee.args):
            parameter.ir = value
        function(*parameters)
        builder().ret_void()
    caller.call(callee, given)


@infer_getattr
class _ArgumentsAttributes(AttributeTemplate):
    key = ArgumentsType

    def generic_resolve(self, arguments: ArgumentsType, name: str) -> types.Type | None:
        return arguments.fields[name][1] if name in arguments.fields else None


@lower_getattr_generic(ArgumentsType)
def _read_argument(context: Any, ir_builder: Any, kind: Any, value: Any, name: str) -> Any:
    read = _lowering(operator.attrgetter(name))
    return read(context, ir_builder, kind.fields[name][1](kind), [value])


def _indexes(pointer: types.Type, offset: types.Type) -> bool:
    return isinstance(pointer, PointerType) and isinstance(offset, types.Integer)


type_callable(operator.add)(lambda _: lambda p, at: p if _indexes(p, at) else None)
type_callable(operator.getitem)(lambda _: lambda p, at: p.scalar if _indexes(p, at) else None)
type_callable(operator.setitem)(lambda _: lambda p, at, v: types.void if _indexes(p, at) else None)
lower_builtin(operator.add, PointerType, types.Integer)(_lowering(operator.add))
lower_builtin(operator.getitem, PointerType, types.Integer)(_lowering(operator.getitem))
lower_builtin(operator.setitem, PointerType, types.Integer, types.Number)(
    _lowering(operator.setitem)
)
