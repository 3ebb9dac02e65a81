"""The continuous operator's scan, its kernels and a plain loop agree in value and gradient."""

import math
from decimal import Decimal, localcontext
from functools import partial

import numpy as np
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from interpreted_graphs import interpreted
from likelihood_problems import (
    assert_gradient_matches,
    assert_pullback_matches,
    assert_replay_matches,
    compile_scan_gradient,
    make_runs,
    run_gradient_kernel,
    sum_log_likelihood,
)

from bayes_models.compiler.replay_kernel import ReplayOutput
from bayes_models.operators.continuous import ContinuousLikelihood
from bayes_models.operators.continuous_layout import ContinuousConfig

# Narrow vectors compile faster. The models' tests run the default width.
LINE = ContinuousConfig(2, 1, False, False, 0, tolerance=1e-15, width=4)
PLANE = ContinuousConfig(3, 2, True, False, 1, tolerance=1e-15, width=2)
SPACE = ContinuousConfig(3, 3, False, True, 1, tolerance=1e-15, width=4)
# Its asymptote comes from prefix sums.
LINE_FROM_ASYMPTOTE = LINE._replace(starts_at_asymptote=True)
each_config = pytest.mark.parametrize("config", [LINE, PLANE, SPACE], ids=["1d", "2d", "3d"])
CELL_COUNT = 2
run_lengths = st.lists(st.lists(st.integers(1, 45), min_size=1, max_size=3), min_size=1, max_size=3)


def split_parameters(config, parameters):
    """Return views of the rates, the precisions, the start and the lapse rates."""
    sizes = [CELL_COUNT * config.response_count, CELL_COUNT * config.dimension_count]
    parts = np.split(parameters, np.cumsum([*sizes, config.response_count]), axis=1)
    return *(x.reshape(len(x), CELL_COUNT, -1) for x in parts[:2]), *parts[2:]


def make_problem(config, lengths, seed=0, rate=None, precision=1.0, lapse=0.1):
    rng = np.random.default_rng(seed)
    runs = make_runs(lengths, config.response_count, rng)
    count = len(runs.outcome)
    size = CELL_COUNT * (config.response_count + config.dimension_count + 1) + config.response_count
    parameters = rng.uniform(0.05, 0.95, (len(lengths), size))
    rates, precisions, start, lapses = split_parameters(config, parameters)
    if rate is not None:
        rates[:] = rate
    precisions *= 2 * precision
    start *= (not config.starts_at_asymptote) / start.sum(1, keepdims=True)
    lapses *= lapse * config.lapse_count
    points = rng.normal(size=(count, config.dimension_count))
    points[rng.random(count) < 0.2] = 0.25
    cell = rng.integers(CELL_COUNT, size=count)
    feedback = rng.integers(-1, config.response_count, size=count)
    likelihood = ContinuousLikelihood(runs, size, config, CELL_COUNT, cell, feedback, points)
    return likelihood, parameters


def compute_learned(likelihood, parameters, points=None):
    """The update as it is written, for real, complex or decimal numbers.

    Returns (trial, response). Each trial's probabilities are those at its entry of `points`.
    """
    config, runs, feedback = likelihood.config, likelihood.runs, likelihood.feedback
    rate, precision, start, _ = split_parameters(config, parameters)
    points = likelihood.points if points is None else points
    if parameters.dtype == object:
        points = np.vectorize(Decimal)(points)
    weights = {}
    for trial in np.flatnonzero(feedback >= 0):
        index = runs.subject[trial], likelihood.cell[trial]
        origin = np.vectorize(type(points.flat[0]))(likelihood.points[trial])
        square = (((points - origin) * precision[index]) ** 2).sum(1)
        similarity = np.exp(-square / 2 if config.is_gaussian else -np.sqrt(square))
        weights[trial] = rate[index][feedback[trial]] * similarity
    rows = start[runs.subject]
    if config.starts_at_asymptote:
        rows *= 0
        for trial, weight in weights.items():
            rows[:, feedback[trial]] += weight * (runs.subject == runs.subject[trial])
        rows[rows.sum(1) == 0] += 1
        rows /= rows.sum(1, keepdims=True)
        uniform_weight = start[runs.subject, :1].real
        rows = (1 - uniform_weight) * rows + uniform_weight / config.response_count
    run = runs.is_start.cumsum()
    for trial, weight in weights.items():
        weight = weight * ((run == run[trial]) & (runs.trial_index > trial))
        rows *= (1 - weight)[:, None]
        rows[:, feedback[trial]] += weight
    return rows


def compute_probabilities(likelihood, parameters):
    config = likelihood.config
    lapse = split_parameters(config, parameters)[3][likelihood.runs.subject, likelihood.cell, None]
    return (1 - lapse) * compute_learned(likelihood, parameters) + lapse / config.response_count


def compute_total(likelihood, parameters):
    return sum_log_likelihood(
        compute_probabilities(likelihood, parameters), likelihood.runs.outcome
    )


def assert_kernel_matches_loop(likelihood, parameters):
    total, gradient = run_gradient_kernel(likelihood, parameters)
    assert total == pytest.approx(compute_total(likelihood, parameters), rel=1e-11)
    assert_gradient_matches(gradient, partial(compute_total, likelihood), parameters)


@each_config
@settings(max_examples=10)
@given(lengths=run_lengths, seed=st.integers(0, 999), rate=st.sampled_from([None, 1e-7, 0.9995]))
def test_kernel_equals_the_loop(config, lengths, seed, rate):
    assert_kernel_matches_loop(*make_problem(config, lengths, seed, rate))


@each_config
@pytest.mark.parametrize("rate", [0.3, 0.9995])
def test_long_run_in_which_the_sum_stops_early(config, rate):
    assert_kernel_matches_loop(*make_problem(config, [[300]], rate=rate, precision=0.2, lapse=0))


@pytest.mark.parametrize("rate", [None, 0.9995])
def test_asymptote_is_mixed_with_the_uniform_start(rate):
    likelihood, parameters = make_problem(SPACE, [[9, 4], [7], [12]], rate=rate)
    split_parameters(SPACE, parameters)[2][:, 0] = [0.4, 1.0, 0.0]
    assert_kernel_matches_loop(likelihood, parameters)


def differentiate_decimals(likelihood, parameters, direction):
    """Return the total and its derivative along `direction`, in numbers that do not underflow."""
    convert = np.vectorize(Decimal)
    outcome = likelihood.runs.outcome
    with localcontext(prec=70, Emin=-(10**17)):
        step = Decimal("1e-25")
        total, moved = (
            sum(
                x.ln()
                for x in compute_probabilities(likelihood, values)[
                    outcome >= 0, outcome[outcome >= 0]
                ]
            )
            for values in (convert(parameters), convert(parameters) + step * convert(direction))
        )
        return float(total), float((moved - total) / step)


@each_config
def test_kernel_and_scan_at_extreme_rates_and_precisions(config):
    lengths = [[6, 4], [1], [3]]
    likelihood, _ = make_problem(config, lengths, 3)
    likelihood.points[:] += np.arange(14)[:, None] / 100
    likelihood.feedback[-3:] = -1
    run_scan = compile_scan_gradient(likelihood)
    for rate, precision, lapse in [
        *[(None, 1, 0.1), (None, 500, 0), (None, 1e4, 0), (None, 1e-9, 0)],
        *[(1.0, 1e-9, 0), (1 - 1e-12, 1, 0), (0.0, 1, 0), (1e-80, 1, 0)],
    ]:
        _, parameters = make_problem(config, lengths, 3, rate, precision, lapse)
        direction = np.random.default_rng(0).normal(size=parameters.shape) * parameters
        rate_direction = split_parameters(config, direction)[0]
        rate_direction *= 1 - split_parameters(config, parameters)[0]
        expected_total, expected_slope = differentiate_decimals(likelihood, parameters, direction)
        for total, gradient in (run_gradient_kernel(likelihood, parameters), run_scan(parameters)):
            assert total == pytest.approx(expected_total, rel=1e-11), (rate, precision)
            assert (gradient * direction).sum() == pytest.approx(expected_slope, rel=1e-8, abs=1e-9)


def test_asymptote_far_from_every_update_follows_the_rates_of_the_nearest():
    likelihood, parameters = make_problem(SPACE, [[3]], rate=[0.1, 0.3, 0.5], lapse=0)
    split_parameters(SPACE, parameters)[1][:] = 1e30
    likelihood.points[:] = [[0], [1], [-1]]
    likelihood.feedback[:] = [-1, 0, 1]
    likelihood.runs.outcome[:] = [0, -1, -1]
    assert run_gradient_kernel(likelihood, parameters)[0] == pytest.approx(math.log(0.25))


def make_constant_problem(outcome, rate):
    """One stimulus, whose feedback is always the first response."""
    likelihood, parameters = make_problem(LINE, [[len(outcome)]], rate=rate)
    split_parameters(LINE, parameters)[2][:] = 0.5
    for array in (likelihood.points, likelihood.cell, likelihood.feedback):
        array.fill(0)
    likelihood.runs.outcome[:] = outcome
    return likelihood, parameters


def test_error_after_a_long_run_has_a_finite_log_likelihood():
    likelihood, parameters = make_constant_problem([-1] * 400 + [1], 0.9)
    total, gradient = run_gradient_kernel(likelihood, parameters)
    expected = math.log(0.5) + 400 * math.log(0.1)
    assert total == pytest.approx(expected, rel=1e-12)
    np.testing.assert_allclose(gradient, [[-4000, 0, 0, 0, 0, 0, 0, 2, 0, 0]], 1e-9, 1e-9)
    rows = likelihood.replay(ReplayOutput.LOG_PROBABILITIES, parameters, likelihood.runs)
    assert rows[0, -1] == pytest.approx([0, expected])


@pytest.mark.parametrize(("last", "expected"), [(0, math.log(0.5)), (1, -math.inf)])
def test_rate_of_one(last, expected):
    total, gradient = run_gradient_kernel(*make_constant_problem([0, 0, last], 1.0))
    assert total == pytest.approx(expected)
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("config", [PLANE, SPACE], ids=["2d", "3d"])
@pytest.mark.parametrize("bound", [0.0, 1.0])
def test_gradient_at_the_bounds_of_a_rate_is_one_sided(config, bound):
    # At a rate of 1 the gradient is exact only in a run too short for the sum to stop early.
    likelihood, parameters = make_problem(config, [[16 if bound else 30]])
    split_parameters(config, parameters)[0][:, 0] = bound
    is_rate = np.arange(parameters.size) < CELL_COUNT * config.response_count
    expected = compute_total(likelihood, parameters + 1e-30j * is_rate).imag / 1e-30
    gradient = run_gradient_kernel(likelihood, parameters)[1]
    assert gradient[0, is_rate].sum() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("table", range(4))
def test_nan_parameter_gives_nan(table):
    likelihood, parameters = make_problem(PLANE, [[9]])
    split_parameters(PLANE, parameters)[table][:] = np.nan
    assert np.isnan(run_gradient_kernel(likelihood, parameters)[0])


@pytest.mark.parametrize("rate", [None, 0.9995])
def test_pullback_equals_the_loop(rate):
    likelihood, parameters = make_problem(SPACE._replace(lapse_count=0), [[9, 30], [1]], 1, rate)
    assert_pullback_matches(likelihood, parameters, partial(compute_learned, likelihood))


def set_uniform_weight(config, parameters, weight):
    parameters = parameters.copy()
    split_parameters(config, parameters)[2][:, 0] = weight
    return parameters


@settings(max_examples=15)
@given(
    lengths=run_lengths,
    seed=st.integers(0, 999),
    case=st.sampled_from([(None, 1), (None, 60), (None, 500), (1e-7, 1), (0.9995, 1)]),
)
def test_mixture_kernel_equals_the_loop_under_each_start(lengths, seed, case):
    likelihood, parameters = make_problem(
        LINE_FROM_ASYMPTOTE._replace(lapse_count=1), lengths, seed, *case
    )
    likelihood.points[:] /= 30 if case[1] == 500 else 1
    by_start = [set_uniform_weight(LINE, parameters, weight) for weight in (0, 1)]
    function, record = likelihood.mixture_kernel
    output = np.empty(2 * (parameters.size + len(parameters)))
    function(record, np.concatenate(by_start), output)
    gradients = output[: 2 * parameters.size].reshape(2, *parameters.shape)
    totals = output[2 * parameters.size :].reshape(2, -1).sum(1)
    for rows, total, gradient in zip(by_start, totals, gradients, strict=True):
        assert total == pytest.approx(compute_total(likelihood, rows), rel=1e-11)
        assert_gradient_matches(gradient, partial(compute_total, likelihood), rows)


@pytest.mark.parametrize("rate", [None, 0.9995])
def test_one_call_gives_the_probabilities_and_the_pullback_of_both_starts(rate):
    likelihood, parameters = make_problem(LINE_FROM_ASYMPTOTE, [[20, 30], [50]], 1, rate)
    parameters = set_uniform_weight(LINE, parameters, 0)
    variable = pt.tensor(dtype="float64", shape=parameters.shape)
    weights = np.array([[0.0], [0.7]])
    rows = likelihood.build_weighted_probabilities(lambda _: variable, weights).reshape((100, 2))
    adjoint = np.random.default_rng(0).normal(size=(100, 2))
    function = interpreted([variable], [rows, pt.grad((rows * adjoint).sum(), variable)])
    actual, gradient = function(parameters)

    def compute_expected(values):
        return compute_learned(likelihood, set_uniform_weight(LINE, values, weights[:, 0]))

    np.testing.assert_allclose(actual, compute_expected(parameters), 1e-10)
    assert_gradient_matches(gradient, lambda x: (compute_expected(x) * adjoint).sum(), parameters)


@pytest.mark.parametrize("tolerance", [1e-3, ContinuousConfig._field_defaults["tolerance"]])
def test_tolerance_bounds_each_trials_error(tolerance):
    config = LINE_FROM_ASYMPTOTE._replace(tolerance=tolerance)
    likelihood, parameters = make_problem(config, [[500]], rate=0.4, precision=0.5)
    runs = likelihood.runs
    expected = np.log(compute_learned(likelihood, parameters)[runs.trial_index, runs.outcome])
    actual = likelihood.replay(ReplayOutput.LOG_LIKELIHOOD, parameters, runs)[0]
    max_error = abs(actual - expected)[runs.outcome >= 0].max()
    # The lower limit shows that the sums did stop early.
    assert 1e-4 * tolerance < max_error < tolerance


def test_replay_equals_the_loop():
    likelihood, _ = make_problem(PLANE, [[40, 1, 30]])
    _, draws = make_problem(PLANE, [[1]] * 3, seed=1)
    expected = [compute_probabilities(likelihood, draw[None]) for draw in draws]
    assert_replay_matches(likelihood, draws, np.array(expected))
    with pytest.raises(ValueError, match="compute_surface"):
        likelihood.replay(ReplayOutput.STATES, draws, likelihood.runs)


def test_surface_is_what_another_trial_would_meet():
    likelihood, parameters = make_problem(SPACE, [[5, 4]])
    points = np.random.default_rng(1).normal(size=(2, 3))
    surface = likelihood.compute_surface(parameters, likelihood.runs, points, [8, 0, 5, 6, 5])
    for index, point in enumerate(points):
        likelihood.runs.is_start[5] = True
        after_reset = compute_learned(likelihood, parameters, np.tile(point, (9, 1)))
        likelihood.runs.is_start[5] = False
        carried = compute_learned(likelihood, parameters, np.tile(point, (9, 1)))
        expected = [after_reset[8], after_reset[0], carried[5], after_reset[6], carried[5]]
        np.testing.assert_allclose(surface[0, :, index], expected, rtol=1e-11)
