"""The recursions as a user would write them for a plain scan, in PyTensor or JAX.

Each takes (subject, 3) effects and arrays of (trial, subject), and steps all subjects at once.
"""

import os
from types import SimpleNamespace

import numpy as np
import pytensor
import pytensor.tensor as pt


def _run_pytensor_scan(step, initial_state, sequences):
    def run_step(*arguments):
        state, output = step(arguments[len(sequences) :], arguments[: len(sequences)])
        return [
            *(
                pt.specify_shape(new, old.type.shape)
                for new, old in zip(state, initial_state, strict=True)
            ),
            output,
        ]

    return pytensor.scan(
        run_step, [*map(pt.as_tensor, sequences)], [*initial_state, None], return_updates=False
    )[-1]


PYTENSOR = SimpleNamespace(xp=pt, scan=_run_pytensor_scan)


def create_jax_backend():
    # Loops are compiled whole up to a larger size than by default.
    os.environ["XLA_FLAGS"] = (
        "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000"
    )
    import jax

    jax.config.update("jax_enable_x64", True)
    return SimpleNamespace(
        xp=jax.numpy,
        scan=lambda step, initial_state, sequences: jax.lax.scan(
            step, tuple(initial_state), sequences
        )[1],
    )


def _expit(x, xp):
    return 1 / (1 + xp.exp(-x))


def _sum_bernoulli_log_likelihood(probability, is_success, xp):
    return xp.log(xp.where(is_success, probability, 1 - probability)).sum()


def compute_two_choice_parameters(effects, xp):
    odds = xp.exp(effects[..., 0])
    bias = effects[..., 1]
    scale = odds / (1 + odds * xp.exp(abs(bias) / 2))
    return scale * xp.exp(-bias / 2), scale * xp.exp(bias / 2), bias, _expit(effects[..., 2], xp)


def scan_two_choice(effects, data, backend):
    xp = backend.xp
    is_first = (data["stimulus"] == 0).astype(float)
    first_rate, second_rate, bias, eta = compute_two_choice_parameters(effects, xp)
    b = (1 / is_first.mean(0) - 1) * xp.exp(bias)
    start = (
        [1 / (1 + b * eta), eta / (b + eta)]
        if data.get("from_asymptote")
        else [xp.ones_like(b) / 2] * 2
    )

    # With all else outside it, XLA compiles the loop whole, and is up to twenty times faster. Both
    # rows share one scan, since PyTensor would merge two and get their gradient wrong.
    is_first_by_row = np.tile(is_first, 2)
    subject_count = is_first.shape[1]
    gain = is_first_by_row * xp.concatenate([first_rate, eta * first_rate])
    retention = 1 - gain - (1 - is_first_by_row) * xp.concatenate([eta * second_rate, second_rate])
    rows = backend.scan(
        lambda state, inputs: ((inputs[0] * state[0] + inputs[1],), state[0]),
        [xp.concatenate(start)],
        [retention, gain],
    )
    hit = rows[:, :subject_count]
    false_alarm = rows[:, subject_count:]
    return _sum_bernoulli_log_likelihood(
        is_first * hit + (1 - is_first) * false_alarm, data["response"] == 0, xp
    )


def scan_recognition(effects, data, backend):
    xp = backend.xp
    stimulus_count = len(data["distance"])
    subject_count = data["stimulus"].shape[1]
    gains = _expit(effects[:, 0], xp)[:, None] * xp.exp(
        -data["distance"][data["stimulus"]] / xp.exp(effects[:, 1])[:, None]
    )
    stimulus = np.eye(stimulus_count)[data["stimulus"]]
    response = np.eye(stimulus_count)[data["response"]]

    def step(state, inputs):
        (table,) = state
        gain, stimulus, response = inputs
        probability = ((table * stimulus[:, :, None]).sum(1) * response).sum(1)
        return (table + gain[:, :, None] * (stimulus[:, None] - table),), probability

    return xp.log(
        backend.scan(
            step,
            [xp.ones((subject_count, stimulus_count, stimulus_count)) / stimulus_count],
            [gains, stimulus, response],
        )
    ).sum()


def scan_kernel_learner(effects, data, backend):
    xp = backend.xp
    x = data["x"]
    rate = _expit(effects[:, 0], xp)
    width = xp.exp(effects[:, 1])

    def step(state, inputs):
        (probabilities,) = state
        index, point, feedback = inputs
        return (
            probabilities + rate * xp.exp(-abs(x - point) / width) * (feedback - probabilities),
        ), probabilities[index]

    probability = backend.scan(
        step, [xp.ones(x.shape) / 2], [np.arange(len(x)), x, data["stimulus"].astype(float)]
    )
    return _sum_bernoulli_log_likelihood(probability, data["response"] == 1, xp)


def scan_criterion(effects, data, backend):
    xp = backend.xp
    sign = 2.0 * data["response"] - 1
    leak = _expit(effects[:, 0], xp)
    inputs = sign * (data["response"] == data["stimulus"])
    trace = backend.scan(
        lambda state, increment: ((leak * state[0] + increment[0],), state[0]),
        [xp.zeros_like(leak)],
        [inputs],
    )
    linear_predictor = xp.exp(effects[:, 1]) * trace + effects[:, 2] * (2.0 * data["stimulus"] - 1)
    return -xp.log1p(xp.exp(-sign * linear_predictor)).sum()


def build_trial_arrays(trials) -> dict:
    """Return (trial, subject) arrays. All subjects must have the same number of trials."""
    columns = {
        "stimulus": trials.stimulus,
        "response": trials.response,
        "x": trials.table.get("x", np.zeros(len(trials))),
    }
    return {
        name: np.ascontiguousarray(np.reshape(np.asarray(values), (len(trials.subjects), -1)).T)
        for name, values in columns.items()
    }
