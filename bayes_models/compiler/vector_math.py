"""The primitives as portable LLVM operations on vectors of any width.

LLVM would call the C library once for each lane of `exp` and `log`, so they are written out. Both
have a relative error below 1e-15, and `erfcx` below 1e-13.
"""

import math
from collections.abc import Sequence

from numpy.polynomial import Polynomial, chebyshev
from scipy import special

from bayes_models.compiler.emitter import (
    DOUBLE,
    INTEGER,
    Value,
    call_function,
    call_subroutine,
    convert,
    get_builder,
    make_type,
    unify_operands,
)
from bayes_models.compiler.operands import Numeric, equal, maximum, minimum, select

# ln 2 in two parts, of which the first has few enough bits for its multiples to be exact.
_LN2_HIGH = math.ldexp(round(math.ldexp(math.log(2), 32)), -32)
_LN2_LOW = -4.2009150726810846e-11
_FRACTION_BITS = 52
_EXPONENT_BIAS = 1023
# Adding this rounds a number, and leaves it with the exponent's bias in the sum's lowest bits.
_ROUNDER = 1.5 * 2.0**_FRACTION_BITS + _EXPONENT_BIAS
_MIN_NORMAL = 2.0**-1022
_EXP_SERIES = [1 / math.factorial(n) for n in range(14)]
# 2 atanh(r) = 2 r + r³ P(r²). For |r| up to 0.172, seven Chebyshev terms do the work of ten.
_ATANH_SERIES = (
    Polynomial([2 / (2 * n + 1) for n in range(1, 14)])
    .convert(domain=[0, 0.172**2], kind=chebyshev.Chebyshev)
    .truncate(7)
    .convert(kind=Polynomial)
    .coef.tolist()
)
_ERFCX_PIVOT = 6 / math.sqrt(2)


def _compute_scaled_erfcx(t: Numeric) -> Numeric:
    """(x + pivot) erfcx(x), which is smooth in t = (x - pivot) / (x + pivot)."""
    x = _ERFCX_PIVOT * (1 + t) / (1 - t)
    return (x + _ERFCX_PIVOT) * special.erfcx(x)


_ERFCX_SERIES = chebyshev.cheb2poly(chebyshev.chebinterpolate(_compute_scaled_erfcx, 19)).tolist()


def call_intrinsic(name: str, x: Value) -> Value:
    register = convert(x, DOUBLE).register
    suffix = f"v{x.width}f64" if x.width > 1 else "f64"
    return Value(call_function(f"llvm.{name}.{suffix}", register.type, register))


def _reinterpret_bits(value: Numeric, element: Numeric) -> Value:
    value = value if isinstance(value, Value) else convert(value, DOUBLE)
    return Value(get_builder().bitcast(value.register, make_type(element, value.width)))


def _apply_bitwise(instruction: str, left: Value, right: Numeric) -> Value:
    return Value(getattr(get_builder(), instruction)(*unify_operands(left, right)))


def _evaluate_polynomial(terms: Sequence[Numeric], x: Value) -> Value:
    """Estrin's scheme, whose steps do not wait for each other."""
    if len(terms) == 1:
        return terms[0]
    pairs = [terms[n] * x + terms[n - 1] for n in range(1, len(terms), 2)]
    return _evaluate_polynomial([*pairs, *terms[2 * len(pairs) :]], x * x)


def _reduce_exponent(x: Value) -> tuple[Value, Value]:
    """Return exp(x) as a factor near 1, and a power of two that has `_ROUNDER` added."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    power = rounded - _ROUNDER
    remainder = power * -_LN2_LOW + (power * -_LN2_HIGH + x)
    return _evaluate_polynomial(_EXP_SERIES[:13], remainder), rounded


def _compute_power_of_two(rounded: Value) -> Value:
    bits = _apply_bitwise("shl", _reinterpret_bits(rounded, INTEGER), _FRACTION_BITS)
    return _reinterpret_bits(bits, DOUBLE)


def exp(x: Value) -> Value:
    """Gives 0 where the result would be subnormal, and infinity from 709.4 up."""
    factor, rounded = _reduce_exponent(minimum(maximum(x, -709.0), 710.0))
    return factor * _compute_power_of_two(rounded)


def exp_of_negative(x: Value) -> Value:
    """For x <= 0. Gives 0 below 1e-200, so that products stay clear of slow subnormal numbers."""
    factor, rounded = _reduce_exponent(x)
    return select(x < -460.6, 0.0, factor * _compute_power_of_two(rounded))


def log_of_normal(x: Value, power_offset: Numeric = 0.0) -> Value:
    """For x that is positive, finite and not subnormal."""
    # x = 2^power * near_one, with near_one between sqrt(1/2) and sqrt(2).
    bits = _reinterpret_bits(x, INTEGER)
    offset = _reinterpret_bits(1.0, INTEGER) - _reinterpret_bits(math.sqrt(0.5), INTEGER)
    biased = _apply_bitwise("lshr", bits + offset, _FRACTION_BITS)
    exponent_bits = _apply_bitwise("shl", biased - _EXPONENT_BIAS, _FRACTION_BITS)
    near_one = _reinterpret_bits(bits - exponent_bits, DOUBLE)
    rounder_bits = _reinterpret_bits(_ROUNDER - _EXPONENT_BIAS, INTEGER)
    rounded = _reinterpret_bits(_apply_bitwise("or_", biased, rounder_bits), DOUBLE)
    power = rounded - (_ROUNDER + power_offset)
    # ln near_one = 2 atanh(ratio), and 2 ratio = excess - ratio * excess.
    excess = near_one - 1.0
    ratio = excess / (near_one + 1.0)
    square = ratio * ratio
    tail = square * _evaluate_polynomial(_ATANH_SERIES, square) - excess
    return power * _LN2_HIGH + (power * _LN2_LOW + (ratio * tail + excess))


def log(x: Value) -> Value:
    is_subnormal = x < _MIN_NORMAL
    result = log_of_normal(select(is_subnormal, x * 2.0**64, x), select(is_subnormal, 64.0, 0.0))
    result = select(equal(x, math.inf), math.inf, result)
    return select(x > 0.0, result, select(equal(x, 0.0), -math.inf, math.nan))


def log1p(x: Value) -> Value:
    rounded = 1.0 + x
    correction = (x - (rounded - 1.0)) / rounded
    return log(rounded) + select(equal(correction, correction), correction, 0.0)


def expm1(x: Value) -> Value:
    series = x * _evaluate_polynomial(_EXP_SERIES[1:], x)
    return select(call_intrinsic("fabs", x) < 0.34, series, exp(x) - 1.0)


def erfcx(x: Value) -> Value:
    inverse = 1.0 / (x + _ERFCX_PIVOT)
    return _evaluate_polynomial(_ERFCX_SERIES, 1.0 - 2 * _ERFCX_PIVOT * inverse) * inverse


def sigmoid(x: Value) -> Value:
    return 1.0 / (1.0 + exp(-x))


_SUBROUTINES = {f.__name__: f for f in (exp, expm1, log, log_of_normal, log1p, erfcx, sigmoid)}
_INTRINSICS = ("sqrt", "sin", "cos", "atan", "floor", "rint")
# Results that a kernel stores for its backward sweep, because computing them again costs more.
EXPENSIVE_OPERATIONS = {*_SUBROUTINES, "divide", "sqrt", "sin", "cos", "atan"}


def emit_primitive(operation: str, operands: Sequence[Value], is_inlined: bool) -> Value:
    """Inlined functions run faster, and take longer to compile."""
    first = operands[0]
    if operation in _SUBROUTINES:
        return call_subroutine(_SUBROUTINES[operation], convert(first, DOUBLE), is_inlined)
    if operation in _INTRINSICS:
        return call_intrinsic(operation, first)
    if operation == "safe_multiply":
        return select(equal(first, 0.0), 0.0, first * operands[1])
    return first if operation == "stop_gradient" else first.apply(operation, *operands)
