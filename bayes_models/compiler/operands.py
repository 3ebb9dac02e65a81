"""Arithmetic that is written once and runs on graph nodes, tape slots and LLVM values alike."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

# An `Operand`, a NumPy array or a number.
type Numeric = Any

# Stands for ln 0, where a true -inf would make gradients NaN.
LOG_ZERO = -1e200

# The operations that every backend implements, with their meaning in NumPy.
PRIMITIVES: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "negate": np.negative,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "sigmoid": special.expit,
    "erfcx": special.erfcx,  # for arguments from 0 up
    "sin": np.sin,
    "cos": np.cos,
    "atan": np.arctan,
    "floor": np.floor,
    "rint": np.rint,
    "less": np.less,
    "less_equal": np.less_equal,
    "equal": np.equal,
    "select": np.where,
    "stop_gradient": np.positive,
}


def _define_operator(operation: str, is_reflected: bool = False) -> Callable[[Any, Any], Any]:
    def apply_operator(self: Operand, other: Numeric) -> Numeric:
        return self.apply(operation, *((other, self) if is_reflected else (self, other)))

    return apply_operator


class Operand(ABC):
    """A symbolic number. `==` remains identity, so that operands can be dictionary keys."""

    __slots__ = ()
    __array_ufunc__ = None

    @abstractmethod
    def apply(self, operation: str, *operands: Numeric) -> Numeric:
        """Apply a primitive or a macro to `operands`, of which `self` is one."""

    __add__ = _define_operator("add")
    __radd__ = _define_operator("add", True)
    __sub__ = _define_operator("subtract")
    __rsub__ = _define_operator("subtract", True)
    __mul__ = _define_operator("multiply")
    __rmul__ = _define_operator("multiply", True)
    __truediv__ = _define_operator("divide")
    __rtruediv__ = _define_operator("divide", True)
    __lt__ = _define_operator("less")
    __gt__ = _define_operator("less", True)
    __le__ = _define_operator("less_equal")
    __ge__ = _define_operator("less_equal", True)

    def __neg__(self) -> Numeric:
        return self.apply("negate", self)

    def __abs__(self) -> Numeric:
        return select(self < 0, -self, self)


def apply(operation: str, *operands: Numeric) -> Numeric:
    """Apply a primitive or a macro through the first `Operand`, or in NumPy if there is none."""
    for operand in operands:
        if isinstance(operand, Operand):
            return operand.apply(operation, *operands)
    if operation in MACROS:
        return MACROS[operation](*operands)
    with np.errstate(all="ignore"):
        return np.asarray(PRIMITIVES[operation](*operands), float)


def _define_function(operation: str) -> Callable[..., Numeric]:
    return lambda *operands: apply(operation, *operands)


exp = _define_function("exp")
log = _define_function("log")
log1p = _define_function("log1p")
sqrt = _define_function("sqrt")
sigmoid = _define_function("sigmoid")
floor = _define_function("floor")
equal = _define_function("equal")
select = _define_function("select")
maximum = _define_function("maximum")
minimum = _define_function("minimum")
softplus = _define_function("softplus")
logaddexp = _define_function("logaddexp")


def _expand_logaddexp(left: Numeric, right: Numeric) -> Numeric:
    larger = maximum(left, right)
    gap = select(left < right, left - right, right - left)
    return select(equal(larger, -math.inf), larger, larger + log1p(exp(gap)))


def _compute_scaled_tail(x: Numeric) -> Numeric:
    """Φ(-|x|) exp(x²/2)."""
    return 0.5 * apply("erfcx", abs(x) * math.sqrt(0.5))


def _expand_normal_cdf(x: Numeric) -> Numeric:
    gaussian = exp(-0.5 * x * x)
    tail = _compute_scaled_tail(x) * gaussian
    # The second term is 0. It supplies the density as the derivative, which is cheaper.
    finite = select(gaussian > 0, x, 0.0)
    slope = apply("stop_gradient", gaussian) * (1 / math.sqrt(2 * math.pi))
    value = apply("stop_gradient", select(x < 0, tail, 1 - tail))
    return value + (finite - apply("stop_gradient", finite)) * slope


def _expand_log_normal_cdf(x: Numeric) -> Numeric:
    scaled_tail = _compute_scaled_tail(x)
    exponent = -0.5 * x * x
    return select(x < 0, log(scaled_tail) + exponent, log1p(-scaled_tail * exp(exponent)))


# Operations that stay whole in a scalar graph until it has been rewritten.
MACROS: dict[str, Callable[..., Numeric]] = {
    "maximum": lambda left, right: select(left < right, right, left),
    "minimum": lambda left, right: select(right < left, right, left),
    "softplus": lambda x: select(x < 0, 0.0, x) + log1p(exp(-abs(x))),
    "logaddexp": _expand_logaddexp,
    "safe_log": lambda x: select(x > 0, log(select(x > 0, x, 1.0)), LOG_ZERO),
    "normal_cdf": _expand_normal_cdf,
    "log_normal_cdf": _expand_log_normal_cdf,
    # The constant that a softmax subtracts to avoid overflow; any value gives the same result.
    "shift": lambda x: apply("stop_gradient", select(abs(x) < math.inf, x, 0.0)),
}
