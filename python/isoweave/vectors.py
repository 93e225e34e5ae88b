"""Vector instructions for kernels, where numba would not find them itself. LLVM fits them to the processor.

Arrays are contiguous, and nothing checks their bounds: a caller leaves room for a whole vector after its last place.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

COMPARED = 32  # bytes at a time
LANES = 16  # of a vector of 32-bit scores
_INT = ir.IntType(32)
_SCORES = ir.VectorType(_INT, LANES)
_Definition = tuple[Any, Callable[..., Any]]  # a signature, and what writes the code for a call


class _Scores(types.Type):
    pass


@register_model(_Scores)
class _ScoresModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any):
        super().__init__(manager, kind, _SCORES)


_scores = _Scores("scores")


def _pointer(context: Any, builder: Any, kind: Any, array: Any, place: Any, to: Any) -> Any:
    return builder.bitcast(
        builder.gep(context.make_array(kind)(context, builder, array).data, [place]), to.as_pointer()
    )


def _shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, _SCORES(lanes))


def _larger(builder: Any, one: Any, other: Any) -> Any:
    return builder.select(builder.icmp_signed(">", one, other), one, other)


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> _Definition:
    """Start to bring an element into the cache, without waiting for it. It need not exist."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = _pointer(context, builder, array, given[0], given[1], ir.IntType(8))
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])  # to read, into every level, as data

    return types.void(array, types.int64), emit


@intrinsic
def equal_run(_: Any, one: Any, place: Any, other: Any, other_place: Any) -> _Definition:
    """How many of the next COMPARED bytes of two arrays are equal, up to the first that is not."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), COMPARED)
        sides = (
            builder.load(_pointer(context, builder, kind, given[at], given[at + 1], vector), align=1)
            for kind, at in ((one, 0), (other, 2))
        )
        differences = builder.bitcast(builder.icmp_unsigned("!=", *sides), ir.IntType(COMPARED))
        return builder.zext(builder.cttz(differences, cgutils.false_bit), ir.IntType(64))

    return types.int64(one, types.int64, other, types.int64), emit


@intrinsic
def load(_: Any, array: Any, place: Any) -> _Definition:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        return builder.load(_pointer(context, builder, array, given[0], given[1], _SCORES), align=4)

    return _scores(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, place: Any, vector: Any) -> _Definition:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> None:
        builder.store(given[2], _pointer(context, builder, array, given[0], given[1], _SCORES), align=4)

    return types.void(array, types.int64, _scores), emit


@intrinsic
def repeated(_: Any, score: Any) -> _Definition:
    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        return _shuffled(builder, builder.insert_element(_SCORES(None), given[0], _INT(0)), [0] * LANES)

    return _scores(types.int32), emit


@intrinsic
def add(_: Any, one: Any, other: Any) -> _Definition:
    return _scores(_scores, _scores), lambda _, builder, __, given: builder.add(*given)


@intrinsic
def subtract(_: Any, one: Any, other: Any) -> _Definition:
    return _scores(_scores, _scores), lambda _, builder, __, given: builder.sub(*given)


@intrinsic
def larger(_: Any, one: Any, other: Any) -> _Definition:
    return _scores(_scores, _scores), lambda _, builder, __, given: _larger(builder, *given)


@intrinsic
def running_largest(_: Any, earlier: Any, vector: Any) -> _Definition:
    """The largest score up to each lane, going on from the last lane of the `earlier` vector."""

    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        best = given[1]
        for step in (1 << power for power in range(LANES.bit_length() - 1)):
            best = _larger(builder, best, _shuffled(builder, best, [max(0, lane - step) for lane in range(LANES)]))
        return _larger(builder, best, _shuffled(builder, given[0], [LANES - 1] * LANES))

    return _scores(_scores, _scores), emit
