"""PyTensor's elementwise operations, by the name of their scalar op, in terms of primitives."""

import math
from collections.abc import Callable
from functools import partial, reduce
from operator import add, ge, gt, le, lt, mul, neg, sub, truediv

import numpy as np

from bayes_models.compiler.operands import (
    Numeric,
    Operand,
    apply,
    equal,
    exp,
    floor,
    log,
    log1p,
    maximum,
    minimum,
    select,
    sigmoid,
    softplus,
    sqrt,
)


def _raise_to_power(base: Numeric, exponent: Numeric) -> Numeric:
    if not isinstance(exponent, Operand) and np.size(exponent) == 1:
        power = float(exponent.item())
        if power * 2 == int(power * 2) and abs(power) <= 8:
            factors = [base] * int(abs(power)) + [sqrt(base) for _ in range(power % 1 > 0)]
            product = reduce(mul, factors, 1.0)
            return 1 / product if power < 0 else product
    is_zero = equal(base, 0.0)
    magnitude = exp(exponent * log(select(is_zero, 1.0, abs(base))))
    parity = exponent - 2 * floor(exponent / 2)
    sign = select(equal(parity, 0.0), 1.0, select(equal(parity, 1.0), -1.0, math.nan))
    at_zero = select(exponent < 0, math.inf, equal(exponent, 0.0))
    return select(is_zero, at_zero, select(base < 0, sign, 1.0) * magnitude)


def _compute_tanh(x: Numeric) -> Numeric:
    excess = apply("expm1", -2 * abs(x))
    return select(x < 0, excess, -excess) / (excess + 2)


def _compute_erfc(x: Numeric) -> Numeric:
    return 2 * apply("normal_cdf", -math.sqrt(2) * x)


def _compute_erfcx(x: Numeric) -> Numeric:
    positive = apply("erfcx", abs(x))
    return select(x < 0, 2 * exp(select(x < 0, x * x, 0.0)) - positive, positive)


def _compute_log1mexp(x: Numeric) -> Numeric:
    return select(x < -math.log(2), log1p(-exp(x)), log(-apply("expm1", x)))


def truncate(x: Numeric) -> Numeric:
    return select(x < 0, -floor(-x), floor(x))


ELEMENTWISE: dict[str, Callable[..., Numeric]] = {
    "Add": lambda *terms: reduce(add, terms),
    "Mul": lambda *factors: reduce(mul, factors),
    "Sub": sub,
    "TrueDiv": truediv,
    "Neg": neg,
    "Abs": abs,
    "LT": lt,
    "LE": le,
    "GT": gt,
    "GE": ge,
    "EQ": equal,
    "NEQ": lambda left, right: equal(equal(left, right), 0.0),
    "IsNan": lambda x: equal(equal(x, x), 0.0),
    "IsInf": lambda x: equal(abs(x), math.inf),
    "Switch": select,
    "Maximum": maximum,
    "Minimum": minimum,
    "Clip": lambda x, lower, upper: select(x < lower, lower, select(x > upper, upper, x)),
    "Second": lambda _, x: x,
    **dict.fromkeys(["Identity", "Cast", "Real"], lambda x: x),
    "Sign": lambda x: select(x > 0, 1.0, select(x < 0, -1.0, 0.0)),
    "Floor": floor,
    "Ceil": lambda x: -floor(-x),
    "Trunc": truncate,
    "RoundHalfToEven": partial(apply, "rint"),
    "RoundHalfAwayFromZero": lambda x: truncate(x + select(x < 0, -0.5, 0.5)),
    "IntDiv": lambda left, right: floor(left / right),
    "Mod": lambda left, right: left - right * floor(left / right),
    "Pow": _raise_to_power,
    "Sqr": lambda x: x * x,
    "Sqrt": sqrt,
    "Reciprocal": lambda x: 1 / x,
    "Exp": exp,
    "Exp2": lambda x: exp(math.log(2) * x),
    "Expm1": partial(apply, "expm1"),
    "Log": log,
    "Log2": lambda x: log(x) / math.log(2),
    "Log10": lambda x: log(x) / math.log(10),
    "Log1p": log1p,
    "Log1mexp": _compute_log1mexp,
    "Sigmoid": sigmoid,
    "Softplus": softplus,
    "Tanh": _compute_tanh,
    "Sinh": lambda x: (apply("expm1", x) - apply("expm1", -x)) / 2,
    "Cosh": lambda x: (exp(x) + exp(-x)) / 2,
    "ArcTanh": lambda x: (log1p(x) - log1p(-x)) / 2,
    "Sin": partial(apply, "sin"),
    "Cos": partial(apply, "cos"),
    "Tan": lambda x: apply("sin", x) / apply("cos", x),
    "ArcTan": partial(apply, "atan"),
    "Erf": lambda x: _compute_erfc(-x) - 1,
    "Erfc": _compute_erfc,
    "Erfcx": _compute_erfcx,
}

# On integers these are bitwise, which is not supported.
LOGICAL: dict[str, Callable[..., Numeric]] = {
    "AND": lambda left, right: select(left, right, 0.0),
    "OR": lambda left, right: select(left, 1.0, right),
    "XOR": ELEMENTWISE["NEQ"],
    "Invert": lambda x: equal(x, 0.0),
}
