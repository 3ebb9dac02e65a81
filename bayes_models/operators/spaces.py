"""Two ways to hold a probability: as it is, which is fast, or as its logarithm, which is safe.

A kernel that is written with these operations gets its underflow guard without a second loop.
"""

import math
from collections.abc import Callable
from operator import add, mul, sub, truediv
from typing import NamedTuple

from bayes_models.compiler import vector_math
from bayes_models.compiler.emitter import Value
from bayes_models.compiler.operands import Numeric, equal, maximum, minimum, select

# A gradient beyond the range of doubles stays finite, so that a rate of 0 can still cancel it.
_MAX_EXPONENT = 650.0


class Space(NamedTuple):
    zero: float
    one: float
    from_linear: Callable[[Numeric], Numeric]
    to_linear: Callable[[Value], Value]
    to_log: Callable[[Value], Value]
    multiply: Callable[[Numeric, Numeric], Value]
    add: Callable[[Numeric, Numeric], Value]
    divide: Callable[[Numeric, Numeric], Value]


def _add_logarithms(left: Value, right: Value) -> Value:
    excess = vector_math.exp_of_negative(select(equal(left, right), 0.0, -abs(left - right)))
    # The last term passes on a NaN, which the other two would drop.
    return maximum(left, right) + vector_math.log_of_normal(1.0 + excess) + 0.0 * excess


def _take_logarithm(value: Numeric) -> Numeric:
    return vector_math.log(value) if isinstance(value, Value) else math.log(value)


LINEAR_SPACE = Space(0.0, 1.0, lambda x: x, lambda x: x, vector_math.log, mul, add, truediv)
LOG_SPACE = Space(
    zero=-math.inf,
    one=0.0,
    from_linear=_take_logarithm,
    to_linear=lambda x: vector_math.exp(minimum(x, _MAX_EXPONENT)),
    to_log=lambda x: x,
    multiply=add,
    add=_add_logarithms,
    divide=sub,
)
