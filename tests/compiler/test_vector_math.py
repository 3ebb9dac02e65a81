"""The elementary functions keep the accuracy that their module states."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from scipy import special

from bayes_models.compiler import vector_math
from bayes_models.compiler.emitter import loop
from bayes_models.compiler.native import Size, compile_kernel

WIDTH = 4
NAMES = ("exp", "exp_of_negative", "expm1", "log", "log1p", "erfcx", "sigmoid")
MAGNITUDES = np.geomspace(1e-300, 1e300, 20_000)
SMALL = np.linspace(-0.999, 2, 20_000)


class EmptyRecord(NamedTuple):
    unused: Size


def emit_functions(width, arguments):
    with loop(0, arguments.row_count / width) as vector:
        x = arguments.parameters.load(vector * width, width)
        for row, name in enumerate(NAMES):
            result = getattr(vector_math, name)(x)
            arguments.output.store(arguments.row_count * row + vector * width, result)


def evaluate(name, values):
    padded = np.resize(values, len(values) * WIDTH)
    output = np.empty((len(NAMES), len(padded)))
    compile_kernel(__name__, EmptyRecord, partial(emit_functions, WIDTH))(
        np.zeros(1), padded, output
    )
    return output[NAMES.index(name), : len(values)]


@pytest.mark.parametrize(
    ("name", "reference", "values", "tolerance"),
    [
        ("exp", np.exp, np.r_[np.linspace(-708, 709.4, 50_000), SMALL], 1e-15),
        ("exp_of_negative", np.exp, np.linspace(-460, 0, 50_000), 1e-15),
        ("expm1", np.expm1, np.r_[SMALL, -MAGNITUDES, MAGNITUDES[MAGNITUDES < 700]], 2e-15),
        ("log", np.log, np.r_[MAGNITUDES, SMALL + 1, 5e-324, 1e-310, 1 + 1e-15], 1e-15),
        ("log1p", np.log1p, np.r_[MAGNITUDES, SMALL], 1e-15),
        ("erfcx", special.erfcx, np.r_[0, MAGNITUDES, np.linspace(0, 40, 20_000)], 1e-13),
        ("sigmoid", special.expit, np.linspace(-700, 700, 50_000), 2e-15),
    ],
    ids=NAMES,
)
def test_relative_error(name, reference, values, tolerance):
    np.testing.assert_allclose(evaluate(name, values), reference(values), rtol=tolerance)


@pytest.mark.parametrize(
    ("name", "expected_by_argument"),
    [
        ("exp", {-math.inf: 0, -800: 0, 0: 1, 800: math.inf, math.inf: math.inf}),
        ("exp_of_negative", {-math.inf: 0, -461: 0, 0: 1}),
        ("expm1", {-math.inf: -1, 0: 0, math.inf: math.inf}),
        ("log", {-1: math.nan, 0: -math.inf, 1: 0, math.inf: math.inf}),
        ("log1p", {-2: math.nan, -1: -math.inf, 0: 0, math.inf: math.inf}),
        ("erfcx", {math.inf: 0}),
        ("sigmoid", {-math.inf: 0, 0: 0.5, math.inf: 1}),
    ],
    ids=NAMES,
)
def test_special_values(name, expected_by_argument):
    actual = evaluate(name, np.array([*expected_by_argument, math.nan]))
    np.testing.assert_array_equal(actual, [*expected_by_argument.values(), math.nan])
