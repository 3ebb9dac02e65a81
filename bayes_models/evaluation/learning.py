"""Two measures of learning that need no model, and whether a fitted model shows the first."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_models.common.types import Array
from bayes_models.evaluation.checks import reversals
from bayes_models.evaluation.checks.context import CheckContext, split_conditions
from bayes_models.evaluation.stratified import (
    MIN_POPULATION_SIZE,
    Estimate,
    compute_stratum_means,
    estimate_slope,
    pool_estimates,
)
from bayes_models.inference.posterior import Posterior
from bayes_models.specification.bound_model import BoundModel
from bayes_models.trials import conditions
from bayes_models.trials.answers import has_inferred_feedback
from bayes_models.trials.labels import format_values

YES = "yes"
NO_EVIDENCE = "no clear evidence"
OPPOSITE = "the opposite"
NOT_MEASURED = "not measured"

_ACCURACY_QUESTION = "Does accuracy improve over trials?"
_FEEDBACK_QUESTION = "Do choices follow recent feedback?"
_SIGNIFICANCE_LEVEL = 0.05
# For statements about single subjects, and for the note of a summary.
_STRICT_SIGNIFICANCE_LEVEL = 0.01
# The proportion of trials that count as early, and as late.
_PERIOD_PROPORTION = 0.2
_MIN_TRIAL_COUNT = 20
_DRAW_COUNT = 8
# A smaller gap between the improvement in the data and in the model gets no note.
_MIN_MISSED_GAIN = 0.02


class LearningFinding(NamedTuple):
    """An answer on learning. The estimate is a difference of proportions, with a 95% interval."""

    name: str
    question: str
    answer: str
    estimate: float
    lower: float
    upper: float
    sentence: str


class _Periods(NamedTuple):
    """The early and late trials of one subject, in strata of like stimuli."""

    offsets: NDArray[np.intp]  # indices among the subject's trials
    is_late: NDArray[np.bool_]
    strata: NDArray[np.intp]
    correct_response: NDArray[np.intp]
    is_correct: Array

    def estimate_gain(self, accuracy: Array) -> Estimate:
        return estimate_slope(accuracy[:, None], self.is_late[:, None], self.strata)

    def compute_early_mean(self, accuracy: Array) -> float:
        """Weight the strata as `estimate_gain` does, so the late mean is this plus the gain."""
        late_proportion = compute_stratum_means(self.is_late[:, None], self.strata)[:, 0]
        return float(np.average(accuracy, weights=~self.is_late * late_proportion))


def assess_learning(bound_model: BoundModel) -> list[LearningFinding]:
    """Measure whether accuracy improves over trials, and whether choices follow feedback.

    Parameters
    ----------
    bound_model : BoundModel
        Supplies the trials, and where a subject starts afresh. No parameter is used.

    Returns
    -------
    list of LearningFinding
        The findings named "accuracy" and "feedback".

    Examples
    --------
    >>> import bayes_models as bm
    >>> bound_model = BoundModel(bm.StaticChoice(), bm.datasets.load("rat"))
    >>> assess_learning(bound_model)[0].answer
    'yes'
    """
    context = CheckContext(bound_model, split_conditions(bound_model, None), bound_model.is_scored)
    return [_assess_accuracy(context), _assess_feedback(context)]


def describe_missed_trend(posterior: Posterior) -> list[str]:
    """Return a note if accuracy improves and the fitted model gives under half of that."""
    bound_model = posterior.bound_model
    # The periods need no conditions, and finding those would be most of the cost.
    one_condition = conditions.Conditions(
        np.zeros(len(bound_model.trials), np.intp), ("all",), (), np.ones(1, bool), True
    )
    scope, periods = _find_periods(CheckContext(bound_model, one_condition, bound_model.is_scored))
    gains = {index: period.estimate_gain(period.is_correct) for index, period in periods.items()}
    if not gains or not (_is_positive(pool_estimates(gains)) or _list_positive_subjects(gains)):
        return []
    effects = posterior.compute_effects(_DRAW_COUNT)
    missed_gains = {}
    for index, period in periods.items():
        probabilities = bound_model.compute_probabilities(effects[index], index).mean(0)
        predicted = probabilities[period.offsets, period.correct_response]
        missed_gains[index] = period.estimate_gain(period.is_correct - predicted)

    def is_large(missed_gain: Estimate, gain: Estimate) -> bool:
        return gain.value > 0 and missed_gain.value > max(gain.value / 2, _MIN_MISSED_GAIN)

    names = ""
    if not (
        _is_positive(pool_estimates(missed_gains))
        and is_large(pool_estimates(missed_gains), pool_estimates(gains))
    ):
        periods = {
            index: periods[index]
            for index in _list_positive_subjects(missed_gains)
            if is_large(missed_gains[index], gains[index])
        }
        if not periods:
            return []
        names = f" of {format_values([bound_model.trials.subjects[index] for index in periods])}"
    early = np.mean([period.compute_early_mean(period.is_correct) for period in periods.values()])
    gain = np.mean([gains[index].value for index in periods])
    model_gain = gain - np.mean([missed_gains[index].value for index in periods])
    subject = "θ does" if "theta" in bound_model.hierarchy.parameters else "Its parameters do"
    return [
        f"Accuracy{names} rises from {early:.0%} to {early + gain:.0%} {scope}, but the fitted "
        f"model's changes by {100 * model_gain:+z.1f} percentage points. {subject} not describe "
        "this improvement."
    ]


def _find_periods(context: CheckContext) -> tuple[str, dict[int, _Periods]]:
    """Return a phrase for the span of trials, and the periods of the subjects that have them."""
    bound_model = context.bound_model
    trials = bound_model.trials
    if context.has_ratings:
        return "", {}
    correct_response = context.correct_response
    runs = context.reversals
    if runs is not None and np.mean(runs.previous_value >= 0) > 0.6:
        span = "the trials between reversals"
        correct_response = runs.value
    else:
        runs = reversals.find_runs(trials.subject, np.cumsum(bound_model.is_run_start))
        is_reset = bound_model.is_run_start.sum() > len(trials.subjects)
        span = "a session" if is_reset else "the trials"
    position = (runs.offset + 0.5) / runs.length
    is_late = position > 1 - _PERIOD_PROPORTION
    is_counted = (is_late | (position < _PERIOD_PROPORTION)) & (correct_response >= 0)
    is_counted &= bound_model.is_scored
    if context.has_dependent_feedback and (trials.correct_response < 0).all():
        # The correct responses would be inferred from the subject's own choices.
        is_counted[:] = False
    periods = {}
    for index in bound_model.subjects:
        subject_slice = trials.get_subject_slice(index)
        offsets = np.flatnonzero(is_counted[subject_slice])
        indices = subject_slice.start + offsets
        if len(indices) < _MIN_TRIAL_COUNT or np.ptp(is_late[indices].astype(int)) == 0:
            continue
        strata = np.unique(context.stimulus_strata[indices], return_inverse=True)[1]
        late_proportion = compute_stratum_means(is_late[indices, None], strata)
        # If the stimuli were mostly replaced, there are too few like ones to compare.
        if np.mean((late_proportion > 0) & (late_proportion < 1)) < 0.5:
            strata[:] = 0
        is_correct = trials.response[indices] == correct_response[indices]
        periods[index] = _Periods(
            offsets, is_late[indices], strata, correct_response[indices], is_correct.astype(float)
        )
    return f"between the first and last fifths of {span}", periods


def _assess_accuracy(context: CheckContext) -> LearningFinding:
    scope, periods = _find_periods(context)
    gains = {index: period.estimate_gain(period.is_correct) for index, period in periods.items()}
    if not gains:
        return _build_unmeasured_finding(
            "accuracy", _ACCURACY_QUESTION, "too few trials have a choice and a correct response"
        )
    early = np.mean([period.compute_early_mean(period.is_correct) for period in periods.values()])
    conclusions = {
        YES: "Accuracy improves",
        NO_EVIDENCE: "There is no clear change in accuracy",
        OPPOSITE: "Accuracy declines",
    }
    late = early + pool_estimates(gains).value
    measurement = f"it goes from {early:.0%} to {late:.0%} {scope}, a change of"
    return _build_finding("accuracy", _ACCURACY_QUESTION, conclusions, measurement, gains)


def _assess_feedback(context: CheckContext) -> LearningFinding:
    trials = context.bound_model.trials
    if context.has_ratings:
        return _build_unmeasured_finding("feedback", _FEEDBACK_QUESTION, "there are no choices")
    conclusions = {
        YES: "Choices follow recent feedback",
        NO_EVIDENCE: "There is no clear evidence that choices follow recent feedback",
    }
    controls = {}
    if (trials.feedback >= 0).any() and not _is_reward_task(context):
        estimates = _drop_undefined(_estimate_feedback_effects(context, False))
        controls = _drop_undefined(_estimate_feedback_effects(context, True))
        conclusions[OPPOSITE] = "Choices move away from recent feedback"
        measurement = (
            "for the same stimulus, feedback that names a response changes its probability on the "
            "next trial by"
        )
    elif context.win_threshold is not None:
        estimates = _drop_undefined(_estimate_reward_effects(context, context.win_threshold))
        measurement = (
            "a win, as opposed to a loss, changes the probability of repeating the response, "
            "beyond its usual rate for that stimulus, by"
        )
    else:
        return _build_unmeasured_finding("feedback", _FEEDBACK_QUESTION, "there was no feedback")
    if not estimates:
        return _build_unmeasured_finding("feedback", _FEEDBACK_QUESTION, "there are too few trials")
    finding = _build_finding("feedback", _FEEDBACK_QUESTION, conclusions, measurement, estimates)
    if finding.answer == NO_EVIDENCE or not controls:
        return finding
    # Feedback mostly names the response just given, so mere repetition also has this effect.
    control = pool_estimates(controls)
    if _classify(control) == finding.answer:
        addition = f"With the previous response held equal it is {_format_points(control)}."
        return finding._replace(sentence=f"{finding.sentence} {addition}")
    habit = "repeating" if finding.answer == YES else "alternating"
    total = _format_points(pool_estimates(estimates))
    sentence = (
        f"{conclusions[NO_EVIDENCE]}: {measurement} {total}. But with the previous response held "
        f"equal it is {_format_points(control)}, so a habit of {habit} responses could explain it."
    )
    return finding._replace(answer=NO_EVIDENCE, sentence=sentence)


def _is_reward_task(context: CheckContext) -> bool:
    """Whether the feedback only restates rewards, and does not reveal the correct response."""
    trials = context.bound_model.trials
    is_false = (trials.feedback >= 0) & (trials.feedback != context.correct_response)
    is_probabilistic = context.win_threshold is not None and is_false.mean() > 0.05
    return context.has_dependent_feedback or (is_probabilistic and has_inferred_feedback(trials))


def _drop_undefined(estimates: Iterator[tuple[int, Estimate]]) -> dict[int, Estimate]:
    return {index: estimate for index, estimate in estimates if np.isfinite(estimate.value)}


def _estimate_feedback_effects(
    context: CheckContext, holds_response_equal: bool
) -> Iterator[tuple[int, Estimate]]:
    """Regress each subject's responses on the last feedback, within conditions and stimuli."""
    trials = context.bound_model.trials
    indicators = np.eye(len(trials.responses))
    for index in context.bound_model.subjects:
        subject_slice = trials.get_subject_slice(index)
        current = np.arange(subject_slice.start + 1, subject_slice.stop)
        current = current[
            (trials.response[current] >= 0)
            & (trials.response[current - 1] >= 0)
            & (trials.feedback[current - 1] >= 0)
            & (trials.session[current] == trials.session[current - 1])
        ]
        if len(current) >= _MIN_TRIAL_COUNT:
            factors = [context.conditions.code[current], context.stimulus_strata[current]]
            if holds_response_equal:
                factors.append(trials.response[current - 1])
            strata = pd.Series(current).groupby(factors).ngroup().to_numpy()
            responses = indicators[trials.response[current]]
            cues = indicators[trials.feedback[current - 1]]
            yield index, estimate_slope(responses, cues, strata)


def _estimate_reward_effects(
    context: CheckContext, threshold: float
) -> Iterator[tuple[int, Estimate]]:
    """Regress repetitions of a response to a stimulus on whether it won.

    A subject who always prefers the better response repeats wins without learning. So each
    repetition is taken relative to that response's rate on the stimulus's other presentations.
    """
    trials = context.bound_model.trials
    outcomes = reversals.encode_outcomes(context.rewards, threshold)
    for index in context.bound_model.subjects:
        subject_slice = trials.get_subject_slice(index)
        indices = subject_slice.start + np.flatnonzero(trials.response[subject_slice] >= 0)
        sequence = context.presentations[indices]
        response = trials.response[indices]
        sizes = pd.Series(response).groupby(sequence).transform("size").to_numpy()
        counts = pd.Series(response).groupby([sequence, response]).transform("size").to_numpy()
        previous = reversals.find_previous_trials(sequence, 1)
        is_counted = (previous >= 0) & (outcomes[indices[previous]] >= 0)
        previous = previous[is_counted]
        if len(previous) >= _MIN_TRIAL_COUNT:
            usual_rates = (counts[previous] - 1) / (sizes[previous] - 1)
            excess = (response[is_counted] == response[previous]) - usual_rates
            is_win = outcomes[indices[previous], None]
            yield index, estimate_slope(excess[:, None], is_win, np.zeros_like(previous))


def _classify(estimate: Estimate) -> str:
    lower, upper = estimate.compute_bounds(_SIGNIFICANCE_LEVEL)
    return YES if lower > 0 else OPPOSITE if upper < 0 else NO_EVIDENCE


def _format_points(estimate: Estimate) -> str:
    lower, upper = estimate.compute_bounds(_SIGNIFICANCE_LEVEL)
    return (
        f"{100 * estimate.value:+z.1f} percentage points "
        f"(95% interval {100 * lower:z.1f} to {100 * upper:z.1f})"
    )


def _is_positive(estimate: Estimate, test_count: int = 1) -> bool:
    return estimate.compute_bounds(_STRICT_SIGNIFICANCE_LEVEL / test_count)[0] > 0


def _list_positive_subjects(estimates: dict[int, Estimate]) -> list[int]:
    return [index for index, value in estimates.items() if _is_positive(value, len(estimates))]


def _build_unmeasured_finding(name: str, question: str, reason: str) -> LearningFinding:
    sentence = f"This could not be measured, because {reason}."
    return LearningFinding(name, question, NOT_MEASURED, np.nan, np.nan, np.nan, sentence)


def _build_finding(
    name: str,
    question: str,
    conclusions: dict[str, str],
    measurement: str,
    estimates: dict[int, Estimate],
) -> LearningFinding:
    estimate = pool_estimates(estimates)
    lower, upper = estimate.compute_bounds(_SIGNIFICANCE_LEVEL)
    answer = _classify(estimate) if _classify(estimate) in conclusions else NO_EVIDENCE
    sentence = f"{conclusions[answer]}: {measurement} {_format_points(estimate)}."
    if 1 < len(estimates) < MIN_POPULATION_SIZE:
        sentence += f" The interval is for these {len(estimates)} subjects, not for a population."
    if len(estimates) > 1 and (positive_count := len(_list_positive_subjects(estimates))):
        sentence += (
            f" Taken one at a time, {positive_count} of the {len(estimates)} subjects "
            f"show{'s' * (positive_count == 1)} a clear increase."
        )
    return LearningFinding(name, question, answer, estimate.value, lower, upper, sentence)
