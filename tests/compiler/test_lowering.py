"""Each lowering rule gives NumPy's or SciPy's value in both backends, and the right gradient."""

import numpy as np
import pytensor.tensor as pt
import pytest
from interpreted_graphs import interpreted
from pytensor.gradient import zero_grad
from pytensor.graph.traversal import ancestors
from scipy import special

from bayes_models.compiler.elementwise import ELEMENTWISE, LOGICAL
from bayes_models.compiler.lowering import Symbolic, UnsupportedOperationError, lower_graph
from bayes_models.compiler.operands import LOG_ZERO, apply
from bayes_models.compiler.recursion import ScalarBackend
from bayes_models.compiler.scalar_graph import make_lookup, sort_nodes
from bayes_models.compiler.tape import Tape
from bayes_models.compiler.tape_kernel import compile_tape_kernel, pack_tape
from bayes_models.compiler.tensor_math import log_normal_cdf, log_normal_mass, safe_log

VALUES = np.array([-2.6, -1.3, -0.45, 0.2, 0.85, 1.7, 3.4, -0.9, 2.2, 0.6, -3.1, 1.1])
TIES = np.array([-2.5, -1.5, -1.0, -0.5, 0.0, 0.0, 0.5, 1.0, 1.5, 2.0, 2.5, -2.0])
MATRIX = np.arange(8.0).reshape(4, 2) - 3

# Each takes a vector of 12 and either `pytensor.tensor` or NumPy.
SHARED_CASES = {
    "arithmetic": lambda x, _: (x + x[::-1]) * x - 1 / x + (-x) / 3,
    "rounding division": lambda x, _: x // 0.75 + x % 0.75 + x % -0.375,
    "comparisons": lambda x, _: (x < 0.5) * 1.0 + (x <= 0.5) * 2 + (x > 1) * 4 + (x >= 1) * 8,
    "logic": lambda x, _: (
        ((x > 0) & (x < 1)) * 1.0 + ((x < -1) | ~(x < 2)) * 2 + ((x > 0) ^ (x > 1))
    ),
    "boolean sum": lambda x, _: (x > 0) + (x > 1),
    "extrema": lambda x, xp: xp.maximum(x, 0.3) + 2 * xp.minimum(x, x[::-1]) + xp.clip(x, -1, 2),
    "casts": lambda x, _: x.astype("int64") + x.astype("bool") * 0.5,
    "isnan": lambda x, xp: xp.isnan(xp.log(x)) + 2.0 * xp.isinf(xp.where(x > 1, -np.inf, x)),
    "logarithms": lambda x, xp: xp.log(x * x) + xp.log2(x * x) + xp.log10(x * x) + xp.log1p(x * x),
    "sqrt": lambda x, xp: xp.sqrt(abs(x)),
    "arctanh": lambda x, xp: xp.arctanh(x / 4),
    "small powers": lambda x, _: x**2 + x**3 + x**-2.0 + x**0 + abs(x) ** 1.5 + abs(x) ** -0.5,
    "large powers": lambda x, _: x**11 + x**10 + abs(x) ** 0.3,
    "variable powers": lambda x, _: abs(x) ** x[::-1] + 2.0**x,
    "array of powers": lambda x, _: x ** np.arange(12.0),
    "ones_like": lambda x, xp: xp.ones_like(x) * x + xp.zeros_like(x),
    "reshape": lambda x, _: x.reshape((3, -1)).T.ravel()[1::2],
    "join": lambda x, xp: xp.concatenate([x[:2], np.ones(2), xp.stack([x[3], x[5]])]),
    "repeat": lambda x, xp: xp.concatenate([xp.tile(x[:2], 2), xp.repeat(x[2:4], 3)]),
    "roll": lambda x, xp: xp.roll(x, 2),
    "diagonal": lambda x, xp: xp.diag(x[:3]) + xp.diagonal(x.reshape((3, 4))),
    "constant indices": lambda x, _: x.reshape((3, 4))[[0, 2, 2], [1, 1, -1]],
    "constant mask": lambda x, _: x[VALUES > 0],
    "sum": lambda x, _: x.reshape((2, 3, 2)).sum((0, 2)) + x.sum() + x[:0].sum() + x[:0].prod(),
    "moments": lambda x, _: x.reshape((4, 3)).mean(0) + x.var() + x[:5].prod(),
    "max": lambda x, _: x.reshape((3, 4)).max(-1, keepdims=True) - x.min(),
    "any": lambda x, _: (x.reshape((3, 4)) > 3).any(1) + 2.0 * (x.reshape((3, 4)) > -3).all(1),
    "argmax": lambda x, _: x.reshape((3, 4)).argmax(1) + 10 * x.argmax() + 100 * x.argmin(),
    "cumsum": lambda x, _: x.reshape((3, 4)).cumsum(-1) + x.reshape((3, 4)).cumprod(0),
    "flat cumsum": lambda x, _: x.cumsum(),
    "matrix product": lambda x, _: x.reshape((3, 4)) @ MATRIX + x[:4] @ MATRIX + x @ x,
    "batched product": lambda x, _: x.reshape((2, 2, 3)) @ x.reshape((2, 3, 2)),
    "dot": lambda x, xp: xp.dot(x.reshape((3, 4)), x[:4]) + xp.outer(x[:3], x[3:6]),
    "einsum": lambda x, xp: xp.einsum("ij,kj->ik", x.reshape((3, 4)), x.reshape((3, 4))),
    "norm": lambda x, xp: xp.linalg.norm(x.reshape((3, 4)), axis=1),
    "logaddexp": lambda x, xp: xp.logaddexp(400 * x, x[::-1]),
    **{
        name: lambda x, xp, name=name: getattr(xp, name)(x)
        for name in (
            *("abs", "sign", "floor", "ceil", "trunc", "round", "square", "reciprocal", "exp"),
            *("exp2", "expm1", "tanh", "sinh", "cosh", "sin", "cos", "tan", "arctan"),
        )
    },
}


def mask_logits(x, xp):
    return xp.where(np.arange(12) % 3 == 0, -np.inf, x)


def pair_functions(function):
    return lambda x: function(x, pt), lambda x: function(x, np)


# The graph, and the expected value.
CASES = {
    **{name: pair_functions(function) for name, function in SHARED_CASES.items()},
    "eq": (lambda x: pt.eq(x, 0.2) + 2.0 * pt.neq(x, 0), lambda x: (x == 0.2) + 2.0 * (x != 0)),
    "identity": (pt.tensor_copy, np.copy),
    "round away": (pt.round_half_away_from_zero, lambda x: np.sign(x) * np.floor(abs(x) + 0.5)),
    "sigmoid": (pt.sigmoid, special.expit),
    "softplus": (lambda x: pt.softplus(300 * x), lambda x: np.logaddexp(0, 300 * x)),
    "log sigmoid": (lambda x: pt.log(pt.sigmoid(200 * x)), lambda x: special.log_expit(200 * x)),
    "log1mexp": (lambda x: pt.log1mexp(-abs(x)), lambda x: np.log(-np.expm1(-abs(x)))),
    "erf": (pt.erf, special.erf),
    "erfc": (pt.erfc, special.erfc),
    "erfcx": (pt.erfcx, special.erfcx),
    "log_normal_cdf": (lambda x: log_normal_cdf(20 * x), lambda x: special.log_ndtr(20 * x)),
    "log_normal_mass": (
        lambda x: log_normal_mass(-abs(x) - 1, 0.5 - abs(x)),
        lambda x: np.log(special.ndtr(0.5 - abs(x)) - special.ndtr(-abs(x) - 1)),
    ),
    "safe_log": (
        lambda x: pt.maximum(safe_log(x), -9),
        lambda x: np.maximum(np.where(x > 0, np.log(x), LOG_ZERO), -9),
    ),
    "logsumexp": (
        lambda x: pt.logsumexp(400 * x.reshape((3, 4)), 1) + pt.logsumexp(mask_logits(x, pt)),
        lambda x: (
            special.logsumexp(400 * x.reshape(3, 4), 1) + special.logsumexp(mask_logits(x, np))
        ),
    ),
    "log_softmax": (
        lambda x: pt.special.log_softmax(400 * x.reshape((3, 4)), 0),
        lambda x: special.log_softmax(400 * x.reshape(3, 4), 0),
    ),
    "flat softmax": (lambda x: pt.special.softmax(x, None), special.softmax),
    **{
        f"masked softmax of {size}": (
            lambda x, size=size: pt.special.softmax(mask_logits(x, pt).reshape((-1, size)), -1),
            lambda x, size=size: special.softmax(mask_logits(x, np).reshape(-1, size), -1),
        )
        for size in (2, 4)
    },
    "set": (lambda x: x[2:5].set(x[0]), lambda x: np.r_[x[:2], [x[0]] * 3, x[5:]]),
    "set by indices": (lambda x: x[:3][[2, 0]].set(x[4:6]), lambda x: x[[5, 1, 4]]),
    "inc": (lambda x: x[:3][1:].inc(x[4:6]), lambda x: x[:3] + np.r_[0, x[4:6]]),
    "inc by repeated indices": (
        lambda x: x[:3][[2, 0, 2]].inc(x[4:7]),
        lambda x: x[:3] + np.r_[x[5], 0, x[4] + x[6]],
    ),
}
VARIABLE_INDEX_CASES = {
    "scalar": lambda x, i: x[:4][i],
    "long vector": lambda x, i: x[3 * i],
    "pair": lambda x, i: x[:2][i // 2],
    "row": lambda x, i: x.reshape((4, 3))[i],
    "column": lambda x, i: x.reshape((3, 4))[:, i],
    "after a constant": lambda x, i: x.reshape((3, 4))[1, i],
    "after a slice": lambda x, i: x.reshape((3, 4))[1:, i],
    "two axes": lambda x, i: x.reshape((3, 4))[i // 2, i],
    "vector": lambda x, i: x[:5][i + np.arange(2)],
    "long index": lambda x, i: x[i + np.arange(8)],
    "by run": lambda x, i: x.reshape((3, 4))[np.arange(2), i // 2 + np.arange(2)],
}


def evaluate_scalar_graph(build_graph, values):
    x = pt.tensor(dtype="float64", shape=values.shape)
    backend = ScalarBackend()
    lookups = np.array([make_lookup(offset) for offset in range(len(values))], object)
    (result,) = lower_graph([build_graph(x)], {x: Symbolic(backend, lookups)}, backend)
    elements = backend.get_elements(result)
    results = {}
    for node in sort_nodes(elements.flat):
        inputs = [results[child] for child in node.inputs]
        if node.operation == "lookup":
            results[node] = values[node.key + int(inputs[0])]
        else:
            with np.errstate(all="ignore"):
                results[node] = apply(node.operation, *inputs) if inputs else node.key
    return np.reshape([results[node] for node in elements.flat], elements.shape)


def run_tape(build_scalar, values):
    """Return the value and the gradient."""
    x = pt.tensor(dtype="float64", shape=values.shape)
    tape = Tape()
    inputs = {x: Symbolic(tape, tape.reserve_slots(values.shape))}
    (result,) = lower_graph([build_scalar(x)], inputs, tape)
    output = np.empty(len(values) + 1)
    compile_tape_kernel()(pack_tape(tape, len(values), int(result.elements)), values, output)
    return output[-1], output[:-1]


@pytest.mark.parametrize("name", CASES)
def test_scalar_graph_equals_numpy(name):
    build_graph, compute_expected = CASES[name]
    for values in (VALUES, TIES):
        with np.errstate(all="ignore"):
            expected = compute_expected(values)
        actual = evaluate_scalar_graph(build_graph, values)
        np.testing.assert_allclose(actual, 1.0 * expected, rtol=1e-12, atol=1e-14, strict=True)


@pytest.mark.parametrize("name", CASES)
@np.errstate(all="ignore")
def test_tape_equals_numpy_and_finite_differences(name):
    build_graph, compute_expected = CASES[name]
    values = VALUES + 0.0123
    weights = np.random.default_rng(0).normal(size=np.shape(compute_expected(values)))
    total, gradient = run_tape(lambda x: (build_graph(x) * weights).sum(), values)
    assert total == pytest.approx((compute_expected(values) * weights).sum(), rel=1e-12)
    differences = [
        ((1.0 * compute_expected(values + step) - compute_expected(values - step)) * weights).sum()
        for step in 1e-6 * np.eye(len(values))
    ]
    np.testing.assert_allclose(gradient, np.array(differences) / 2e-6, rtol=1e-5, atol=1e-6)


def test_every_elementwise_rule_has_a_case():
    x = pt.tensor(dtype="float64", shape=(12,))
    variables = ancestors([build_graph(x) for build_graph, _ in CASES.values()])
    ops = [variable.owner.op for variable in variables if variable.owner]
    assert {*ELEMENTWISE, *LOGICAL} <= {type(getattr(op, "scalar_op", op)).__name__ for op in ops}


def test_tape_equals_pytensor_on_a_hierarchy():
    """Gathers with repeats, rows longer than a vector, and a gradient that is stopped."""
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=21)
    design = rng.normal(size=(19, 2)) * (rng.random((19, 2)) < 0.6)

    def build_scalar(x):
        effects = x[:6].reshape((3, 2))[group] + pt.exp(x[6:8]) * x[8:].reshape((21, 2))
        return pt.softplus(effects @ design.T).sum() - (x * zero_grad(x)).sum()

    values = rng.normal(size=50)
    x = pt.tensor(dtype="float64", shape=(50,))
    expected = interpreted([x], [build_scalar(x), pt.grad(build_scalar(x), x)])(values)
    for actual, reference in zip(run_tape(build_scalar, values), expected, strict=True):
        np.testing.assert_allclose(actual, reference, rtol=1e-11)


@pytest.mark.parametrize("name", VARIABLE_INDEX_CASES)
@pytest.mark.parametrize("index", [-4, -1, 0, 3])
def test_variable_index_equals_numpy(name, index):
    function = VARIABLE_INDEX_CASES[name]
    actual = evaluate_scalar_graph(
        lambda x: function(x[:12], x[12].astype("int64")), np.append(VALUES, index)
    )
    np.testing.assert_array_equal(actual, function(VALUES, np.int64(index)), strict=True)


@pytest.mark.parametrize("index", [-1, 0, 2])
def test_assignment_at_a_variable_index(index):
    def build_graph(x):
        position = x[12].astype("int64")
        table = x[:12].reshape((3, 4))[position, 1].set(x[0])
        return table[:, position].inc(x[1:4])

    expected = VALUES.reshape(3, 4).copy()
    expected[index, 1] = VALUES[0]
    expected[:, index] += VALUES[1:4]
    actual = evaluate_scalar_graph(build_graph, np.append(VALUES, index))
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("build_graph", "message"),
    [
        (pt.gammaln, "gammaln"),
        (pt.sort, "Sort"),
        (lambda x: pt.linalg.solve(x[:4].reshape((2, 2)), x[4:6]), "^Solve$"),
        (lambda x: x[x > 0], "Nonzero|mask"),
        (lambda x: x[: x.argmax()], "variable slice"),
        (lambda x: x.astype("int64") & 3, "AND"),
    ],
)
def test_unsupported_operation_is_named(build_graph, message):
    with pytest.raises(UnsupportedOperationError, match=message):
        evaluate_scalar_graph(build_graph, VALUES)
