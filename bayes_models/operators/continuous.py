"""The operator on continuous stimuli, which generalizes by a kernel instead of a table.

After stimulus y with feedback h, the probabilities at every point x move towards h:

    p(j|x) <- (1 - w) p(j|x) + w [j = h],   with w = rate[h] K(x, y)

K is exp(-d), or exp(-d²/2) if Gaussian, where d is the length of precision * (x - y). The state is
a function of x and has no fixed size, so no step graph describes it. The kernel's gradient is over
25 times faster than a scan's in JAX, at 11 subjects of 800 trials.

With `is_exemplar` the update is p(j|x) <- rate p(j|x) + K(x, y) [j = h], from 0. These are summed
similarities in place of probabilities, and serve only as the input of another likelihood.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.gradient import zero_grad

from bayes_models.compiler.likelihood import BoundKernel, allocate_output, restore_infinities
from bayes_models.compiler.native import NativeFunction, compile_kernel, pack_record
from bayes_models.compiler.operands import LOG_ZERO
from bayes_models.compiler.replay_kernel import ReplayOutput
from bayes_models.compiler.runs import MISSING, IndexArray, Runs
from bayes_models.compiler.tensor_math import Tensor, mix_lapses, safe_log, sample_categories
from bayes_models.operators.continuous_kernel import SCORED_OUTPUTS, emit_continuous_kernel
from bayes_models.operators.continuous_layout import ContinuousConfig, ContinuousRecord
from bayes_models.operators.lapses import mix_response_lapses
from bayes_models.operators.learner import KernelOutput, LearnerLikelihood

# Squared distances stay finite up to this precision, at which K is already 0 or 1.
MAX_PRECISION = 1e75
# The number of consecutive blocks among which queries are regrouped.
_WINDOW_BLOCK_COUNT = 6


def _group_by_density(
    queries: IndexArray, run_boundaries: IndexArray, points: NDArray, runs: Runs, width: int
) -> IndexArray:
    """Return an order of `queries` in which nearby trials with outlying stimuli share blocks.

    Few updates are similar to such a stimulus, so its sweep is long, and holds up its whole block.
    """
    trial_counts = np.diff(runs.subject_boundaries)[:, None]
    centers = np.add.reduceat(points, runs.subject_boundaries[:-1]) / trial_counts
    eccentricity = ((points - centers[runs.subject]) ** 2).sum(1)[queries]
    run = np.repeat(np.arange(len(run_boundaries) - 1), np.diff(run_boundaries))
    block = (np.arange(len(queries)) - run_boundaries[run]) // width
    order = np.lexsort((eccentricity, block // _WINDOW_BLOCK_COUNT, run))
    return order[np.lexsort((order, block, run))]


@dataclass(frozen=True, eq=False)
class ContinuousLikelihood(LearnerLikelihood):
    """The parameters are laid out as `ContinuousRecord` says. An update takes its trial's cell.

    From the asymptote, each run starts at p(j|x) proportional to the sum of w over all of the
    subject's trials with feedback j, or uniform if every w is 0. It is mixed with the uniform start
    by a weight that has no gradient.
    """

    config: ContinuousConfig
    cell_count: int
    cell: NDArray  # (trial)
    feedback: NDArray
    points: NDArray  # (trial, dimension)

    @property
    def response_count(self) -> int:
        return self.config.response_count

    @property
    def _start_offset(self) -> int:
        return self.cell_count * (self.config.response_count + self.config.dimension_count)

    def _find_updates(self, feedback: NDArray) -> NDArray[np.bool_]:
        return (feedback >= 0) | self.config.is_exemplar

    def build_log_probability_scan(self, parameters: Tensor) -> Tensor:
        """Scan over the trials to predict, with all subjects at once, summing their updates."""
        config = self.config
        response_count = config.response_count
        dimension_count = config.dimension_count
        grid = self.runs.build_grid(by_subject=True)
        cell, feedback, points = (
            x[self.runs.trial_index][grid.trial_index]
            for x in (self.cell, self.feedback, self.points)
        )
        subject = np.arange(self.runs.subject_count)
        precision_offset = self.cell_count * response_count
        start_offset = self._start_offset
        is_update = grid.is_active & self._find_updates(feedback)
        rate = parameters[subject, cell * response_count + np.maximum(feedback, 0)] * is_update
        precision = parameters[
            subject[:, None],
            precision_offset + cell[..., None] * dimension_count + np.arange(dimension_count),
        ]
        is_target = (feedback[..., None] == np.arange(response_count)).astype(float)
        log_gain = safe_log(is_target * (pt.ones(()) if config.is_exemplar else rate[..., None]))
        start = parameters[:, start_offset : start_offset + response_count]
        run = self.runs.is_start.cumsum()[grid.trial_index]
        steps = np.arange(len(run))

        def predict_trial(
            step: Tensor, query_run: Tensor, query: Tensor, *tables: Tensor
        ) -> Tensor:
            rate, precision, log_gain, start = tables
            log_start = safe_log(start)
            square = pt.sqr((query - points) * precision).sum(-1)
            root = pt.where(square > 0, pt.sqrt(pt.where(square > 0, square, 1.0)), 0.0)
            log_similarity = -square / 2 if config.is_gaussian else -root
            if config.starts_at_asymptote:
                nearest = zero_grad(pt.where(rate > 0, log_similarity, LOG_ZERO).max(0))
                terms = pt.where(rate > 0, log_similarity - nearest, 0.0)[..., None] + log_gain
                sums = pt.logsumexp(terms, 0)
                log_start = pt.special.log_softmax(
                    sums - zero_grad(sums.max(-1, keepdims=True)), -1
                )
                log_start = mix_lapses(log_start, zero_grad(start[:, :1]), 1 / response_count)
            is_past = pt.eq(run, query_run) & (steps[:, None] < step)
            keep = rate if config.is_exemplar else (1 - rate) - rate * pt.expm1(log_similarity)
            log_keep = pt.where(is_past, safe_log(keep), 0.0)
            log_survival = pt.concatenate([log_keep, pt.zeros_like(log_keep[:1])])[::-1].cumsum(0)[
                ::-1
            ]
            terms = (
                pt.where(is_past, log_similarity + log_survival[1:], LOG_ZERO)[..., None] + log_gain
            )
            return pt.logaddexp(pt.logsumexp(terms, 0), log_start + log_survival[0][:, None])

        by_step = pytensor.scan(
            predict_trial,
            sequences=[pt.as_tensor(x) for x in (steps, run, points)],
            non_sequences=[rate, precision, log_gain, start],
            return_updates=False,
        )
        log_probabilities = by_step.reshape((-1, response_count))[grid.positions]
        if not config.lapse_count:
            return log_probabilities
        lapse_table = parameters[:, start_offset + response_count :].reshape(
            (len(subject), self.cell_count, config.lapse_count)
        )
        lapses = lapse_table[self.runs.subject, self.cell[self.runs.trial_index]]
        guess_weights = np.full(response_count, config.lapse_count / response_count)
        rates = pt.specify_shape(lapses, (None, config.lapse_count)) * guess_weights
        return mix_response_lapses(log_probabilities, rates)

    def build_scan(
        self, parameters: Tensor, outcome: Tensor, noise: Tensor | None = None
    ) -> Tensor:
        log_probabilities = self.build_log_probability_scan(parameters)
        if noise is not None:
            return pt.where(
                outcome < 0, MISSING, sample_categories(pt.exp(log_probabilities), noise[:, 0])
            )
        chosen = log_probabilities[np.arange(len(self.runs.outcome)), outcome]
        return pt.where(outcome < 0, 0.0, restore_infinities(chosen))

    def compile_kernel(self, output: KernelOutput) -> NativeFunction:
        emit = partial(emit_continuous_kernel, self.config, output)
        return compile_kernel((__name__, *self.config, output), ContinuousRecord, emit)

    @property
    def start_count(self) -> int:
        return self.config.start_count

    def expand_starts(self, parameters: Tensor) -> list[Tensor]:
        return [parameters, parameters[:, self._start_offset].set(1.0)][: self.start_count]

    def _add_uniform_start(self) -> ContinuousLikelihood:
        return replace(self, config=self.config._replace(start_count=2))

    def build_weighted_probabilities(
        self, build_parameters: Callable[[Tensor], Tensor], uniform_weights: Tensor
    ) -> Tensor:
        # The kernel's input does not depend on the weights, so the copies share one call.
        parameters = build_parameters(pt.zeros((self.runs.subject_count, 1), "float64"))
        both = self._add_uniform_start().build_probabilities(parameters)
        weights = uniform_weights[..., None]
        subject_count = self.runs.subject_count
        return (1 - weights) * both[:subject_count] + weights * both[subject_count:]

    @cached_property
    def mixture_kernel(self) -> BoundKernel:
        return self._add_uniform_start().gradient_kernel

    def pack_runs(self, runs: Runs, output: KernelOutput) -> NDArray[np.int64]:
        is_scored_only = output in SCORED_OUTPUTS
        queries = (
            np.flatnonzero(runs.outcome >= 0) if is_scored_only else np.arange(len(runs.outcome))
        )
        return self._pack_queries(runs, queries)

    def _pack_queries(self, runs: Runs, queries: IndexArray) -> NDArray[np.int64]:
        width = self.config.width
        cell, feedback, points = (
            x[runs.trial_index] for x in (self.cell, self.feedback, self.points)
        )
        subject_starts = runs.subject_boundaries[:-1]
        lowest = np.minimum.reduceat(points, subject_starts)
        highest = np.maximum.reduceat(points, subject_starts)
        points = points - ((lowest + highest) / 2)[runs.subject]
        is_update = self._find_updates(feedback)
        updates_before = np.cumulative_sum(is_update, include_initial=True)
        first_update = updates_before[runs.subject_boundaries]
        # A block holds queries of one run.
        run_boundaries = np.searchsorted(queries, runs.boundaries)
        if not self.config.is_exemplar:
            queries = queries[_group_by_density(queries, run_boundaries, points, runs, width)]
        # Among a subject's trials in the order of the first coordinate, the updates before each.
        order = np.lexsort((points[:, 0], runs.subject))
        rank = np.empty_like(order)
        rank[order] = np.cumulative_sum(is_update[order], include_initial=True)[:-1]
        update_index = updates_before[:-1] - first_update[runs.subject]
        block_counts = -(-np.diff(run_boundaries) // width)
        block_run = np.repeat(np.arange(len(block_counts)), block_counts)
        block_in_run = np.arange(len(block_run)) - (block_counts.cumsum() - block_counts)[block_run]
        lanes = (run_boundaries[block_run] + block_in_run * width)[:, None] + np.arange(width)
        stops = run_boundaries[block_run + 1][:, None]
        trial = queries[np.minimum(lanes, stops - 1)]
        block_subject = runs.subject[trial[:, 0]]
        record = ContinuousRecord(
            parameter_count=self.parameter_count,
            cell_count=self.cell_count,
            subject_count=runs.subject_count,
            max_update_count=np.diff(first_update).max(),
            max_trial_count=runs.max_trial_count,
            first_update=first_update,
            first_block=np.searchsorted(block_subject, np.arange(runs.subject_count + 1)),
            radius=(highest - lowest)[:, 0] / 2,
            update_cell=cell[is_update],
            update_feedback=feedback[is_update],
            update_point=points[is_update],
            sorted_update=update_index[order][is_update[order]],
            run_start=updates_before[runs.boundaries[block_run]] - first_update[block_subject],
            is_active=lanes < stops,
            position=update_index[trial],
            rank=rank[trial] - first_update[block_subject, None],
            trial=trial - subject_starts[block_subject, None],
            cell=cell[trial],
            response=runs.outcome[trial],
            point=points[trial].swapaxes(1, 2),
        )
        return pack_record(record)

    def replay(
        self, output: ReplayOutput, parameters: NDArray, runs: Runs, noise: NDArray | None = None
    ) -> NDArray:
        if output is ReplayOutput.TOTAL:
            return self.replay(ReplayOutput.LOG_LIKELIHOOD, parameters, runs).sum(1)
        if noise is not None:
            probabilities = self.replay(ReplayOutput.PROBABILITIES, parameters, runs)
            return np.where(
                runs.outcome < 0, float(MISSING), sample_categories(probabilities, noise[..., 0])
            )
        if output is ReplayOutput.STATES:
            raise ValueError("The state is a function of the stimulus; use compute_surface.")
        result = allocate_output(output, len(parameters), runs, self.response_count, 0)
        self.compile_kernel(output)(self.pack_runs(runs, output), parameters, result)
        return result

    def compute_surface(
        self, parameters: NDArray, runs: Runs, points: NDArray, trial_counts: IndexArray
    ) -> NDArray:
        """Return probabilities without lapses, of shape (draw, trial count, point, response).

        Where a run ends, they are those from before the next run resets the state.
        """
        # The points join the subject's trials as trials without feedback.
        trial_count = len(runs.outcome)
        positions = np.repeat(trial_counts, len(points))
        order = np.argsort(
            np.concatenate([2 * np.arange(trial_count) + 1, 2 * positions]), kind="stable"
        )
        trial_index = np.append(runs.trial_index, len(self.cell) + np.arange(len(positions)))[order]
        is_start = np.append(
            runs.is_start & (np.arange(trial_count) > 0), np.zeros(len(positions), bool)
        )[order]
        is_start[0] = True
        zeros = np.zeros(len(order), int)
        extended_runs = Runs(trial_index, zeros, is_start, zeros)
        extended = replace(
            self,
            config=self.config._replace(lapse_count=0),
            cell=np.append(self.cell, np.zeros_like(positions)),
            feedback=np.append(self.feedback, np.full_like(positions, MISSING)),
            points=np.concatenate([self.points, np.tile(points, (len(trial_counts), 1))]),
        )
        output = ReplayOutput.PROBABILITIES
        result = allocate_output(output, len(parameters), extended_runs, self.response_count, 0)
        record = extended._pack_queries(extended_runs, np.flatnonzero(order >= trial_count))
        extended.compile_kernel(output)(record, parameters, result)
        return result[:, np.argsort(order)[trial_count:]].reshape(
            len(parameters), len(trial_counts), len(points), -1
        )
