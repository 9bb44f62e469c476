"""Explicit vectors of 16 floats for numba, whose own vectorizer keeps neither butterflies nor transposes in registers.

A `@trace_intrinsic` function runs once, while numba compiles its caller. Its arguments are the proxies below, whose
operators emit instructions, so its Python loops unroll and its lists become registers. LLVM lowers the vectors to
the processor's registers: one of AVX-512, two of AVX2 or four of NEON.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT32 = ir.IntType(32)
_FUSE = ("contract",)  # Lets a product and a sum become one instruction.


@dataclass(frozen=True)
class SimdVector:
    builder: ir.IRBuilder
    value: ir.Value

    def __add__(self, other: SimdVector | float) -> SimdVector:
        return self._emit_operation(self.builder.fadd, other)

    def __sub__(self, other: SimdVector | float) -> SimdVector:
        return self._emit_operation(self.builder.fsub, other)

    def __mul__(self, other: SimdVector | float) -> SimdVector:
        return self._emit_operation(self.builder.fmul, other)

    def round_lanes(self) -> SimdVector:
        value_type = ir.FunctionType(_VECTOR, [_VECTOR])
        rint = cgutils.get_or_insert_function(self.builder.module, value_type, f"llvm.rint.v{LANES}f32")
        return SimdVector(self.builder, self.builder.call(rint, [self.value]))

    def shuffle_lanes(self, other: SimdVector, lanes: list[int]) -> SimdVector:
        """Pick lanes of this vector (0 to 15) and of the other (16 to 31)."""
        mask = ir.Constant(ir.VectorType(_INT32, LANES), lanes)
        return SimdVector(self.builder, self.builder.shuffle_vector(self.value, other.value, mask))

    def _emit_operation(self, operation: Callable[..., ir.Value], other: SimdVector | float) -> SimdVector:
        value = other.value if isinstance(other, SimdVector) else ir.Constant(_VECTOR, [float(other)] * LANES)
        return SimdVector(self.builder, operation(self.value, value, flags=_FUSE))


@dataclass(frozen=True)
class RuntimeIndex:
    """An integer that is known only at run time."""

    builder: ir.IRBuilder
    value: ir.Value

    def __add__(self, other: RuntimeIndex | int) -> RuntimeIndex:
        return RuntimeIndex(self.builder, self.builder.add(self.value, _to_ir_integer(other)))

    def __mul__(self, other: RuntimeIndex | int) -> RuntimeIndex:
        return RuntimeIndex(self.builder, self.builder.mul(self.value, _to_ir_integer(other)))

    def __floordiv__(self, other: int) -> RuntimeIndex:
        return RuntimeIndex(self.builder, self.builder.udiv(self.value, _to_ir_integer(other)))

    def __mod__(self, other: int) -> RuntimeIndex:
        return RuntimeIndex(self.builder, self.builder.urem(self.value, _to_ir_integer(other)))

    def emit_loop(self, step: RuntimeIndex | int = 1) -> Iterator[RuntimeIndex]:
        """Emit the body of a `for` once, as a run-time loop over range(0, self, step)."""
        with cgutils.for_range_slice(self.builder, _to_ir_integer(0), self.value, _to_ir_integer(step)) as (
            position,
            _,
        ):
            yield RuntimeIndex(self.builder, position)

    def emit_cases(self, values: Iterable[int]) -> Iterator[int]:
        """Emit the body of a `for` for each value, of which only the one that equals this index will run."""
        for value in values:
            with self.builder.if_then(self.builder.icmp_signed("==", self.value, _to_ir_integer(value))):
                yield value


@dataclass(frozen=True)
class VectorArray:
    """A contiguous float32 array, indexed in whole vectors."""

    builder: ir.IRBuilder
    data: ir.Value

    def __getitem__(self, index: RuntimeIndex | int) -> SimdVector:
        return SimdVector(self.builder, self.builder.load(self._get_address(index), align=4))

    def __setitem__(self, index: RuntimeIndex | int, vector: SimdVector) -> None:
        self.builder.store(vector.value, self._get_address(index), align=4)

    def load_scalar(self, index: RuntimeIndex | int) -> SimdVector:
        """Return one float, counted in floats, in every lane."""
        return _broadcast_scalar(self.builder, self.builder.load(self.builder.gep(self.data, [_to_ir_integer(index)])))

    def prefetch_vector(self, index: RuntimeIndex | int) -> None:
        """Start to bring a vector into the second-level cache. An index past the end is harmless."""
        address = self.builder.bitcast(self._get_address(index), cgutils.voidptr_t)
        value_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        prefetch_vector = cgutils.get_or_insert_function(self.builder.module, value_type, "llvm.prefetch.p0")
        self.builder.call(prefetch_vector, [address, _INT32(0), _INT32(2), _INT32(1)])

    def _get_address(self, index: RuntimeIndex | int) -> ir.Value:
        return self.builder.gep(self.builder.bitcast(self.data, _VECTOR.as_pointer()), [_to_ir_integer(index)])


def trace_intrinsic(function: Callable[..., None]) -> Callable[..., None]:
    """Make a function callable from numba, with proxies for its arrays, integers and float32 arguments."""

    def emit_code(context: Any, builder: ir.IRBuilder, signature: Any, packed: list[ir.Value]) -> ir.Value:
        def make_proxy(value_type: types.Type, value: ir.Value) -> VectorArray | RuntimeIndex | SimdVector:
            if isinstance(value_type, types.Array):
                return VectorArray(builder, context.make_array(value_type)(context, builder, value).data)
            if isinstance(value_type, types.Integer):
                return RuntimeIndex(builder, context.cast(builder, value, value_type, types.int64))
            return _broadcast_scalar(builder, value)

        function(*map(make_proxy, signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True))
        return context.get_dummy_value()

    def get_signature(_context: Any, *value_types: types.Type) -> Any:
        return types.void(types.StarArgTuple.from_types(value_types)), emit_code

    return intrinsic(get_signature)


def _to_ir_integer(number: RuntimeIndex | int) -> ir.Value:
    return number.value if isinstance(number, RuntimeIndex) else ir.IntType(64)(number)


def _broadcast_scalar(builder: ir.IRBuilder, value: ir.Value) -> SimdVector:
    first = SimdVector(builder, builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), value, _INT32(0)))
    return first.shuffle_lanes(first, [0] * LANES)
