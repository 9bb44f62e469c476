"""A numba value of 16 doubles. Numba's own vectorizer does not keep a running sum of that size in registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic as typed_intrinsic
from numba.extending import models, register_model

intrinsic: Any = typed_intrinsic  # Numba's annotations describe the definition's arguments, not a call's.

LANE_COUNT = 16
_IR_VECTOR = ir.VectorType(ir.DoubleType(), LANE_COUNT)


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("lane_vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: types.Type) -> None:
        super().__init__(manager, numba_type, _IR_VECTOR)


@intrinsic
def broadcast_scalar(_context: Any, value: types.Type) -> Any:
    """Return `value` in every lane."""

    def emit_code(_context: Any, builder: ir.IRBuilder, _signature: Any, arguments: list[ir.Value]) -> ir.Value:
        first = builder.insert_element(_IR_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANE_COUNT)(None))

    return _VECTOR(types.float64), emit_code


@intrinsic
def load_row(_context: Any, array: types.Type, row: types.Type) -> Any:
    """Return the `row`-th `LANE_COUNT` doubles of the contiguous `array`."""

    def emit_code(context: Any, builder: ir.IRBuilder, _signature: Any, arguments: list[ir.Value]) -> ir.Value:
        return builder.load(_get_address(context, builder, array, *arguments), align=8)

    return _VECTOR(array, types.intp), emit_code


@intrinsic
def store_row(_context: Any, array: types.Type, row: types.Type, vector: types.Type) -> Any:
    """Write `vector` where `load_row(array, row)` reads."""

    def emit_code(context: Any, builder: ir.IRBuilder, _signature: Any, arguments: list[ir.Value]) -> None:
        builder.store(arguments[2], _get_address(context, builder, array, *arguments[:2]), align=8)

    return types.void(array, types.intp, vector), emit_code


@intrinsic
def multiply_add(_context: Any, first: types.Type, second: types.Type, addend: types.Type) -> Any:
    """Return `first` · `second` + `addend`, lane by lane."""

    def emit_code(_context: Any, builder: ir.IRBuilder, _signature: Any, arguments: list[ir.Value]) -> ir.Value:
        return builder.fadd(builder.fmul(*arguments[:2], flags=["fast"]), arguments[2], flags=["fast"])

    return _VECTOR(first, second, addend), emit_code


def _get_address(
    context: Any, builder: ir.IRBuilder, array_type: types.Type, array: ir.Value, row: ir.Value
) -> ir.Value:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _IR_VECTOR.as_pointer()), [row])
