"""Functions of logarithms for step graphs. The compiler knows each as one operation."""

import math
from typing import Any, ClassVar

import pytensor.tensor as pt
from pytensor.compile.builders import SymbolicOp
from pytensor.graph.replace import _vectorize_node

from bayes_models.compiler.operands import LOG_ZERO

# A PyTensor variable or, where a function also takes `xp`, a NumPy array.
type Tensor = Any


class MacroOp(SymbolicOp):
    """An elementwise graph that the compiler replaces by the macro named `operation`."""

    inline = True
    operation: ClassVar[str]


@_vectorize_node.register(MacroOp)
def _vectorize_macro(op: MacroOp, _: Any, *inputs: Tensor) -> list[Tensor]:
    return op.build_inner_graph(*inputs)


class SafeLog(MacroOp):
    """The logarithm, with `LOG_ZERO` and no gradient at 0."""

    operation = "safe_log"

    def build_inner_graph(self, x: Tensor) -> list[Tensor]:
        return [pt.where(x > 0, pt.log(pt.where(x > 0, x, 1.0)), LOG_ZERO)]


class LogNormalCdf(MacroOp):
    """ln Φ, accurate far into the lower tail."""

    operation = "log_normal_cdf"

    def build_inner_graph(self, x: Tensor) -> list[Tensor]:
        lower = pt.minimum(x, 0.0)
        tail = pt.log(pt.erfcx(-lower * math.sqrt(0.5)) / 2) - lower**2 / 2
        upper = pt.maximum(x, 0.0)
        return [pt.where(x < 0, tail, pt.log1p(-pt.erfc(upper * math.sqrt(0.5)) / 2))]


class PositiveErfcx(MacroOp):
    """erfcx, for arguments from 0 up."""

    operation = "erfcx"

    def build_inner_graph(self, x: Tensor) -> list[Tensor]:
        return [pt.erfcx(x)]


safe_log = SafeLog()
log_normal_cdf = LogNormalCdf()


def log_normal_mass(lower: Tensor, upper: Tensor) -> Tensor:
    """Return ln(Φ(upper) - Φ(lower)), for an interval whose middle is at or below 0."""
    # The density at `upper` is factored out, so that nothing underflows.
    exponent = -0.5 * upper * upper
    upper_tail = PositiveErfcx()(pt.where(upper < 0, -upper, upper) * math.sqrt(0.5)) / 2
    lower_tail = (
        PositiveErfcx()(-lower * math.sqrt(0.5))
        / 2
        * pt.exp(0.5 * (upper - lower) * (upper + lower))
    )
    return pt.where(
        upper < 0,
        safe_log(upper_tail - lower_tail) + exponent,
        safe_log(1 - pt.exp(exponent) * (upper_tail + lower_tail)),
    )


def mix_lapses(log_probability: Tensor, lapse: Tensor, guess_probability: Tensor) -> Tensor:
    """Return ln((1 - lapse) probability + lapse guess_probability)."""
    return pt.logaddexp(log_probability + safe_log(1 - lapse), safe_log(lapse * guess_probability))


def sample_categories(probabilities: Tensor, noise: Tensor) -> Tensor:
    """Invert the distribution function on the last axis at uniform `noise`, in either library."""
    return (probabilities[..., :-1].cumsum(-1) <= noise[..., None]).sum(-1)
