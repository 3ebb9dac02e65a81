"""The linear operator for large tables: one run at a time, with the rows as a vector.

A trial costs O(rows) here, and O(rows x responses) in a generated kernel.
Its gradient is 2.4 times faster for 4 stimuli and responses, and 10 times for 12.

The state is held as scale[i] * unscaled[j, i], so shrinking a row changes one number; the scale is
folded, or multiplied into the table, before it can underflow. The adjoint needs no stored states.
With L the gradient in the state, the gradient in ln keep[i] is D[i] = sum over j of
L[j, i] p[j, i]. The backward sweep subtracts gain * L from D at each update, and adds the sum over
j of seed[j] p[j] at each scored trial.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray

from bayes_models.compiler import vector_math
from bayes_models.compiler.emitter import (
    BOOLEAN,
    INTEGER,
    Buffer,
    Value,
    allocate,
    allocate_on_stack,
    convert,
    declare,
    get_lane_indices,
    loop,
    when,
)
from bayes_models.compiler.likelihood import StepLikelihood, allocate_output
from bayes_models.compiler.linear_space import MIN_PROBABILITY
from bayes_models.compiler.native import (
    Codes,
    Indices,
    KernelArguments,
    NativeFunction,
    Size,
    compile_kernel,
    get_native_width,
    pack_record,
)
from bayes_models.compiler.operands import Numeric, equal, maximum, minimum, select
from bayes_models.compiler.replay_kernel import ReplayOutput
from bayes_models.compiler.runs import MISSING, Runs
from bayes_models.compiler.step_graph import build_step_scan
from bayes_models.compiler.sweeps import LogLikelihoodSum
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.operators.lapses import LapseRates
from bayes_models.operators.learner import Derivative, KernelOutput, LearnerLikelihood
from bayes_models.operators.spaces import LINEAR_SPACE, LOG_SPACE, Space

_MIN_LOG_SCALE = math.log(1e-150)
_LINEAR_OUTPUTS = (
    ReplayOutput.PROBABILITIES,
    ReplayOutput.STATES,
    ReplayOutput.OUTCOMES,
    Derivative.PULLBACK,
)


class TableConfig(NamedTuple):
    row_count: int
    response_count: int
    lapse_count: int  # the rates in each cell: 0, 1 or `response_count`
    width: int = get_native_width()


class TableRecord(NamedTuple):
    """The parameters are keep and gain (event, row), start (row, response), lapse (cell, rate)."""

    parameter_count: Size
    event_count: Size
    subject_count: Size
    max_trial_count: Size
    first_run: Indices  # (subject + 1)
    first_trial: Indices  # (run + 1)
    event: Codes  # (trial)
    cell: Codes
    stimulus: Codes
    target: Codes  # the response that the update moves towards
    response: Codes


class _Run:
    """Emits the sweeps over one run, in one space."""

    def __init__(
        self,
        config: TableConfig,
        space: Space,
        arguments: KernelArguments,
        row: Value,
        run: Value,
        workspace: Buffer,
    ) -> None:
        self.config = config
        self.space = space
        self.record = record = arguments.record
        # The row count, rounded up to whole vectors.
        self.stride = -(-config.row_count // config.width) * config.width
        self.first_trial = record.first_trial[run]
        self.trial_count = record.first_trial[run + 1] - self.first_trial
        self.parameters = arguments.parameters + row * record.parameter_count
        self.start_offset = 2 * config.row_count * record.event_count
        self.lapse_offset = self.start_offset + config.row_count * config.response_count
        table_size = record.event_count * self.stride
        (
            self.keep,
            self.inverse_keep,
            self.gain,
            self.keep_gradient,
            self.gain_gradient,
            self.unscaled,
        ) = (workspace + index * table_size for index in range(6))
        self.scale = allocate_on_stack(self.stride)
        self.inverse_scale = allocate_on_stack(self.stride)
        self.fold_period = self._load_tables()

    @contextmanager
    def _loop_vectors(self) -> Iterator[Value]:
        with loop(0, self.stride // self.config.width) as vector:
            yield vector * self.config.width

    def _load(self, buffer: Buffer, index: Numeric) -> Value:
        return buffer.load(index, self.config.width)

    def _load_row(self, buffer: Buffer, index: Numeric, offset: Value, padding: float) -> Value:
        is_row = offset + get_lane_indices(self.config.width) < self.config.row_count
        return select(is_row, self._load(buffer, index + offset), padding)

    def _load_tables(self) -> Value:
        """Copy in the tables, padded. Returns how many trials may pass between folds."""
        space = self.space
        row_count, response_count, _, width = self.config
        min_keep = declare(1.0, width)
        with loop(0, self.record.event_count) as event, self._loop_vectors() as offset:
            keep = self._load_row(self.parameters, event * row_count, offset, 1.0)
            gain = self._load_row(
                self.parameters, (self.record.event_count + event) * row_count, offset, 0.0
            )
            min_keep.set(minimum(min_keep, keep))
            self.keep.store(event * self.stride + offset, space.from_linear(keep))
            self.inverse_keep.store(
                event * self.stride + offset, space.divide(space.one, space.from_linear(keep))
            )
            self.gain.store(event * self.stride + offset, space.from_linear(gain))
        self.unscaled.fill(response_count * self.stride, space.zero)
        with loop(0, row_count) as i, loop(0, response_count) as j:
            start = self.parameters[self.start_offset + i * response_count + j]
            self.unscaled.store(j * self.stride + i, space.from_linear(start))
        overall_min_keep = min_keep.get_lane(0)
        for lane in range(1, width):
            overall_min_keep = minimum(overall_min_keep, min_keep.get_lane(lane))
        period = _MIN_LOG_SCALE / minimum(vector_math.log(overall_min_keep), -1e-6)
        return convert(select(period > 1.0, period, 1.0), INTEGER)

    def load_lapses(self, trial: Value) -> LapseRates:
        _, response_count, lapse_count, _ = self.config
        index = self.lapse_offset + self.record.cell[trial] * lapse_count
        return LapseRates(self.parameters, index, lapse_count, response_count, self.space)

    def get_state(self, row: Numeric, response: Numeric) -> Value:
        return self.space.multiply(self.scale[row], self.unscaled[response * self.stride + row])

    def get_probability(self, trial: Value, response: Numeric, lapses: LapseRates) -> Value:
        state = self.get_state(self.record.stimulus[trial], response)
        return lapses.mix_probability(state, response)

    def _apply_in_place(
        self, buffer: Buffer, index: Numeric, operation: Callable[..., Value], value: Value
    ) -> None:
        buffer.store(index, operation(self._load(buffer, index), value))

    def _rescale_state(self, offset: Value, scale: Value) -> None:
        with loop(0, self.config.response_count) as j:
            self._apply_in_place(
                self.unscaled, j * self.stride + offset, self.space.multiply, scale
            )

    @contextmanager
    def sweep_forward(self, folds: Buffer | None = None) -> Iterator[Value]:
        """Yield each trial's index before its update. `folds` gets the scales at each fold."""
        space = self.space
        self.scale.fill(self.stride, space.one)
        self.inverse_scale.fill(self.stride, space.one)
        trials_to_fold = declare(self.fold_period, element=INTEGER)
        fold_offset = declare(0, element=INTEGER)
        with loop(self.first_trial, self.first_trial + self.trial_count) as trial:
            yield trial
            event = self.record.event[trial] * self.stride
            trials_to_fold.set(trials_to_fold - 1)
            with self._loop_vectors() as offset:
                self._apply_in_place(
                    self.scale, offset, space.multiply, self._load(self.keep, event + offset)
                )
            with when(equal(trials_to_fold, 0), is_likely=False):
                with self._loop_vectors() as offset:
                    self._rescale_state(offset, self._load(self.scale, offset))
                    if folds:
                        folds.store(fold_offset + offset, self._load(self.scale, offset))
                        folds.store(
                            fold_offset + self.stride + offset,
                            self._load(self.inverse_scale, offset),
                        )
                    self.scale.store(offset, space.one, self.config.width)
                    self.inverse_scale.store(offset, space.one, self.config.width)
                fold_offset.set(fold_offset + 2 * self.stride)
            has_folded = equal(trials_to_fold, 0)
            trials_to_fold.set(select(has_folded, self.fold_period, trials_to_fold))
            column = self.record.target[trial] * self.stride
            with when(~has_folded), self._loop_vectors() as offset:
                self._apply_in_place(
                    self.inverse_scale,
                    offset,
                    space.multiply,
                    self._load(self.inverse_keep, event + offset),
                )
            with self._loop_vectors() as offset:
                increment = space.multiply(
                    self._load(self.gain, event + offset), self._load(self.inverse_scale, offset)
                )
                self._apply_in_place(self.unscaled, column + offset, space.add, increment)

    def add_seed(self, stimulus: Value, response: Numeric, seed: Value) -> None:
        # Whole vectors are written, since a vector load stalls behind a narrower store.
        width = self.config.width
        offset = stimulus / width * width
        seeds = select(equal(offset + get_lane_indices(width), stimulus), seed, self.space.zero)
        self._apply_in_place(self.unscaled, response * self.stride + offset, self.space.add, seeds)

    def sweep_backward(
        self, folds: Buffer, gradient: Buffer, add_seeds: Callable[[Value], Value]
    ) -> None:
        """`add_seeds` calls `add_seed` for a trial, and returns the sum of seed[j] p[j]."""
        space = self.space
        row_count, response_count, _, width = self.config
        # `unscaled` now holds the adjoint, and `weighted_sums` the sums D.
        self.unscaled.fill(response_count * self.stride, space.zero)
        self.keep_gradient.fill(2 * self.record.event_count * self.stride)
        weighted_sums = allocate_on_stack(self.stride)
        weighted_sums.fill(self.stride)
        fold_count = self.trial_count / self.fold_period
        fold_offset = declare(fold_count * 2 * self.stride, element=INTEGER)
        trials_since_fold = declare(
            self.trial_count - fold_count * self.fold_period, element=INTEGER
        )
        with loop(self.first_trial, self.first_trial + self.trial_count, is_reversed=True) as trial:
            event = self.record.event[trial] * self.stride
            column = self.record.target[trial] * self.stride
            with self._loop_vectors() as offset:
                increment = space.multiply(
                    self._load(self.gain, event + offset), self._load(self.inverse_scale, offset)
                )
                gain_adjoint = space.to_linear(
                    space.multiply(increment, self._load(self.unscaled, column + offset))
                )
                self.gain_gradient.increment(event + offset, gain_adjoint)
                weighted_sums.increment(offset, -gain_adjoint)
                self.keep_gradient.increment(event + offset, self._load(weighted_sums, offset))
            has_folded = equal(trials_since_fold, 0)
            trials_since_fold.set(select(has_folded, self.fold_period, trials_since_fold) - 1)
            with when(~has_folded), self._loop_vectors() as offset:
                self._apply_in_place(
                    self.inverse_scale,
                    offset,
                    space.multiply,
                    self._load(self.keep, event + offset),
                )
            with when(has_folded, is_likely=False):
                fold_offset.set(fold_offset - 2 * self.stride)
                with self._loop_vectors() as offset:
                    self._rescale_state(offset, self._load(folds, fold_offset + offset))
                    self.inverse_scale.store(
                        offset, self._load(folds, fold_offset + self.stride + offset)
                    )
            weight = add_seeds(trial)
            with self._loop_vectors() as offset:
                is_shown = equal(offset + get_lane_indices(width), self.record.stimulus[trial])
                weighted_sums.increment(offset, select(is_shown, weight, 0.0))
        # Both tables' sums are gradients in logarithms, and 0 at 0 as in the scan.
        with loop(0, 2 * self.record.event_count) as event, self._loop_vectors() as offset:
            value = self._load_row(self.parameters, event * row_count, offset, 0.0)
            log_gradient = self._load(self.keep_gradient, event * self.stride + offset)
            gradient.increment(
                event * row_count + offset, select(value > 0.0, log_gradient / value, 0.0)
            )
        with loop(0, row_count) as i, loop(0, response_count) as j:
            index = self.start_offset + i * response_count + j
            adjoint = space.to_linear(self.unscaled[j * self.stride + i])
            gradient.increment(index, select(self.parameters[index] > 0.0, adjoint, 0.0))


def _emit_derivative(
    run: _Run, output: Derivative, adjoints: Buffer, gradient: Buffer, total: Buffer
) -> Value:
    """Add a run's part of the output. Returns whether linear space sufficed."""
    space = run.space
    record = run.record
    response_count = run.config.response_count
    fold_size = 2 * run.stride * (run.trial_count / run.fold_period)
    with allocate(fold_size + 3 * run.trial_count) as folds:
        # For each trial: a factor of its seeds; the sum of seed[j] p[j], without the factor for
        # lapses; and the inverse of the response's probability.
        tape = folds + (fold_size - 3 * run.first_trial)
        log_likelihood = LogLikelihoodSum(1, space is LINEAR_SPACE)
        with run.sweep_forward(folds) as trial:
            stimulus = record.stimulus[trial]
            response = record.response[trial]
            if output is Derivative.PULLBACK:
                weight = declare(0.0)
                with loop(0, response_count) as j:
                    weight.set(
                        weight + adjoints[trial * response_count + j] * run.get_state(stimulus, j)
                    )
                tape.store(3 * trial, run.scale[stimulus])
                tape.store(3 * trial + 1, weight)
            else:
                with when(response >= 0):
                    lapses = run.load_lapses(trial)
                    probability = run.get_probability(trial, response, lapses)
                    log_likelihood.add_trial(probability)
                    inverse = space.divide(space.one, probability)
                    state_ratio = space.to_linear(
                        space.multiply(run.get_state(stimulus, response), inverse)
                    )
                    seed = space.multiply(run.scale[stimulus], inverse)
                    tape.store(3 * trial, lapses.scale_by_remainder(seed))
                    if run.config.lapse_count:
                        tape.store(3 * trial + 1, state_ratio)
                        tape.store(3 * trial + 2, space.to_linear(inverse))

        def add_seeds(trial: Value) -> Value:
            stimulus = record.stimulus[trial]
            if output is Derivative.PULLBACK:
                with loop(0, response_count) as j:
                    run.add_seed(
                        stimulus, j, adjoints[trial * response_count + j] * tape[3 * trial]
                    )
                return tape[3 * trial + 1]
            is_scored = record.response[trial] >= 0
            weight = declare(is_scored)
            with when(is_scored):
                run.add_seed(stimulus, record.response[trial], tape[3 * trial])
                if run.config.lapse_count:
                    lapses = run.load_lapses(trial)
                    state_ratio = tape[3 * trial + 1]
                    inverse = tape[3 * trial + 2]
                    lapses.add_gradient(gradient, record.response[trial], inverse, state_ratio)
                    weight.set(lapses.no_lapse_probability * state_ratio)
            return weight.get()

        run_total = log_likelihood.get_total()
        is_valid = equal(run_total, run_total)
        if output is Derivative.GRADIENT:
            total.increment(
                0, select(is_valid, run_total, 0.0) if space is LINEAR_SPACE else run_total
            )
        with when(run_total > -math.inf):
            run.sweep_backward(folds, gradient, add_seeds)
    return is_valid


def _emit_replay(run: _Run, output: ReplayOutput, noise: Buffer, result: Buffer) -> Value:
    """Write a run's part of the output. Returns whether linear space sufficed."""
    row_count, response_count, _, _ = run.config
    is_valid = declare(True, element=BOOLEAN)

    def check_probability(probability: Value) -> Value:
        is_valid.set(is_valid & (probability >= MIN_PROBABILITY))
        return probability

    with run.sweep_forward() as trial:
        response = run.record.response[trial]
        lapses = run.load_lapses(trial)
        if output is ReplayOutput.STATES:
            with loop(0, row_count) as i, loop(0, response_count) as j:
                result.store((trial * row_count + i) * response_count + j, run.get_state(i, j))
        elif output is ReplayOutput.OUTCOMES:
            remainder = declare(noise[trial])
            outcome = declare(0.0)
            with loop(0, response_count - 1) as j:
                remainder.set(remainder - run.get_probability(trial, j, lapses))
                outcome.set(outcome + (remainder >= 0.0))
            result.store(trial, select(response < 0, MISSING, outcome))
        elif output is ReplayOutput.LOG_LIKELIHOOD:
            probability = run.get_probability(trial, maximum(response, 0), lapses)
            result.store(trial, check_probability(select(response < 0, run.space.one, probability)))
        else:
            with loop(0, response_count) as j:
                result.store(
                    trial * response_count + j,
                    check_probability(run.get_probability(trial, j, lapses)),
                )
    if output not in _LINEAR_OUTPUTS and run.space is LINEAR_SPACE:
        size = 1 if output is ReplayOutput.LOG_LIKELIHOOD else response_count
        _take_logarithms(result + run.first_trial * size, run.trial_count * size, run.config.width)
    return is_valid.get()


def _take_logarithms(values: Buffer, count: Value, width: int) -> None:
    with loop(0, count / width) as vector:
        values.store(vector * width, vector_math.log_of_normal(values.load(vector * width, width)))
    with loop(count / width * width, count) as index:
        values.store(index, vector_math.log_of_normal(values[index]))


def _emit_kernel(config: TableConfig, output: KernelOutput, arguments: KernelArguments) -> None:
    record, batch_size, _, auxiliary, result = arguments
    trial_size = {
        ReplayOutput.STATES: config.row_count * config.response_count,
        ReplayOutput.LOG_LIKELIHOOD: 1,
        ReplayOutput.OUTCOMES: 1,
    }.get(output, config.response_count)  # type: ignore[arg-type]
    totals = result + batch_size * record.parameter_count
    if isinstance(output, Derivative):
        result.fill(batch_size * (record.parameter_count + (output is Derivative.GRADIENT)))
    elif output is ReplayOutput.PROBABILITIES:
        result.fill(batch_size * record.max_trial_count * trial_size)
    workspace_size = (5 * record.event_count + config.response_count) * (
        config.row_count + config.width
    )
    with allocate(workspace_size) as workspace, loop(0, batch_size) as row:
        subject = minimum(row, record.subject_count - 1)
        first_run = record.first_run[subject]
        offset = (row * record.max_trial_count - record.first_trial[first_run]) * trial_size
        with loop(first_run, record.first_run[subject + 1]) as run_index:
            is_pending = declare(True, element=BOOLEAN)
            for space in [LINEAR_SPACE] if output in _LINEAR_OUTPUTS else [LINEAR_SPACE, LOG_SPACE]:
                with when(is_pending):
                    run = _Run(config, space, arguments, row, run_index, workspace)
                    if isinstance(output, Derivative):
                        gradient = result + row * record.parameter_count
                        is_pending.set(
                            ~_emit_derivative(
                                run, output, auxiliary + offset, gradient, totals + row
                            )
                        )
                    else:
                        is_pending.set(
                            ~_emit_replay(run, output, auxiliary + offset, result + offset)
                        )


@dataclass(frozen=True, eq=False)
class LargeTableLikelihood(StepLikelihood, LearnerLikelihood):
    """The operator's step graph, computed by this module's kernel."""

    config: TableConfig
    event_count: int
    trial_codes: dict[str, NDArray]  # the record's event, cell, stimulus and target

    @property
    def response_count(self) -> int:
        return self.config.response_count

    def build_log_probability_scan(self, parameters: Tensor) -> Tensor:
        outcome = pt.as_tensor(self.runs.outcome)
        return build_step_scan(
            self.graph, self.runs, parameters, outcome, None, self.graph.log_probabilities
        )

    def compile_kernel(self, output: KernelOutput) -> NativeFunction:
        emit = partial(_emit_kernel, self.config, output)
        return compile_kernel((__name__, *self.config, output), TableRecord, emit)

    def pack_runs(self, runs: Runs, output: KernelOutput) -> NDArray[np.int64]:
        record = TableRecord(
            parameter_count=self.parameter_count,
            event_count=self.event_count,
            subject_count=runs.subject_count,
            max_trial_count=runs.max_trial_count,
            first_run=np.searchsorted(runs.boundaries, runs.subject_boundaries),
            first_trial=runs.boundaries,
            response=runs.outcome,
            **{name: codes[runs.trial_index] for name, codes in self.trial_codes.items()},
        )
        return pack_record(record)

    def replay(
        self, output: ReplayOutput, parameters: NDArray, runs: Runs, noise: NDArray | None = None
    ) -> NDArray:
        if output is ReplayOutput.TOTAL:
            return self.replay(ReplayOutput.LOG_LIKELIHOOD, parameters, runs).sum(1)
        state_size = self.config.row_count * self.response_count
        result = allocate_output(output, len(parameters), runs, self.response_count, state_size)
        self.compile_kernel(output)(self.pack_runs(runs, output), parameters, result, noise)
        return result
