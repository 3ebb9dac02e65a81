"""Each trial's feedback: the response that the subject was told was correct."""

import numpy as np

from bayes_models.common.errors import InputError
from bayes_models.trials.answers import INFERRED_FEEDBACK
from bayes_models.trials.labels import format_values, get_categories, get_codes, parse_label_types
from bayes_models.trials.reader import patterns
from bayes_models.trials.reader.ambiguity import AmbiguityError, Reading
from bayes_models.trials.reader.context import ReaderContext
from bayes_models.trials.reader.feedback_column import build_reassignment
from bayes_models.trials.reader.missing_values import LabelColumns
from bayes_models.trials.reader.responses import (
    CodedTrials,
    find_columns_with_labels,
    suggest_labels,
)
from bayes_models.trials.reader.roles import filter_names
from bayes_models.trials.reader.verdicts import (
    apply_verdicts,
    find_disagreements,
    read_verdicts,
    score_responses,
)
from bayes_models.trials.table import ABSENT

_TARGET_PATTERN = ".*(?:correct|corr|answer|solution|rewarded|expected|feedback).*"
_OUTCOME_PATTERN = ".*(?:reward|outcome|feedback|reinforc|result|success|told).*|fb.*|.*fb"
_NO_FEEDBACK = Reading("no feedback was given", {"feedback": None})


def resolve_feedback(
    context: ReaderContext,
    columns: LabelColumns,
    coded: CodedTrials,
    verdicts: np.ndarray | None,
    reward: np.ndarray | None,
) -> np.ndarray | None:
    """Set `coded.feedback` by the first rule that applies; return any verdicts that were used."""
    options = context.options
    has_targets = "correct_response" in columns or coded.is_stimulus_correct
    has_accuracy = coded.accuracy is not None and "response" in columns
    used_verdicts = None
    if options.is_disabled("feedback"):
        context.notes.append("No feedback was given (feedback=None).")
    elif "feedback" in columns:
        context.notes.append(
            "The feedback column gives the response that the subject was told was correct."
        )
    elif verdicts is not None:
        used_verdicts = _apply_verdict_column(context, coded, verdicts, "feedback")
    elif coded.accuracy is not None and has_accuracy and not options.is_auto("correct"):
        used_verdicts = _apply_verdict_column(context, coded, coded.accuracy, "correct")
    elif reward is not None and (coded.response >= 0).any():
        _apply_reward(context, coded, reward)
    elif has_targets:
        _apply_targets(context, coded)
    elif coded.accuracy is not None and has_accuracy:
        _validate_accuracy_column(context, coded)
        used_verdicts = _apply_verdict_column(context, coded, coded.accuracy, "correct")
    elif "response" not in columns:
        context.notes.append("There are no responses and no feedback.")
    else:
        raise _build_unknown_error(context, columns, coded)
    if "feedback_shown" in context.roles:
        _apply_shown_flag(context, coded)
    return used_verdicts


def _apply_verdict_column(
    context: ReaderContext, coded: CodedTrials, verdicts: np.ndarray, role: str
) -> np.ndarray:
    name = context.get_column_name(role)
    response_count = len(coded.responses)
    scores = coded.get_scores()
    if (
        response_count == 2
        and _is_partial(verdicts, scores)
        and not context.is_confirmed("feedback")
    ):
        raise context.build_error(
            f"The column {name!r} is never positive after an error, but is negative after "
            "some correct responses.",
            [
                Reading(
                    "only some correct responses were rewarded, and nothing else was shown",
                    build_reassignment(context, name, "reward"),
                ),
                Reading("the subject was told 'wrong' on those trials", {"confirm": "feedback"}),
            ],
        )
    is_veridical = (coded.correct_response >= 0).all() and not find_disagreements(
        verdicts, score_responses(coded.response, coded.correct_response)
    ).any()
    if response_count == 2 and is_veridical:
        coded.feedback = np.where(verdicts >= 0, coded.correct_response, ABSENT)
    else:
        coded.feedback = apply_verdicts(coded.response, verdicts, response_count)
    _discard_contradicted_targets(coded, verdicts)
    context.assumptions.append(
        f"{INFERRED_FEEDBACK} each response and from {name!r}, read as right or wrong"
        + ("." if response_count == 2 else "; after a wrong response it is unknown.")
    )
    return verdicts


def _is_partial(verdicts: np.ndarray, scores: np.ndarray) -> bool:
    """Return whether only some correct responses, and no errors, have a positive verdict."""
    counts = patterns.count_pairs(scores, verdicts, (2, 2))
    if counts[0, 1] or not counts[1].all():
        return False
    omission_rate = counts[1, 0] / counts[1].sum()
    # Feedback that is false at this rate would have been positive after some errors.
    is_asymmetric = (1 - omission_rate) ** counts[0, 0] < 0.05
    return bool(is_asymmetric or (omission_rate >= 0.4 and counts[1, 0] >= 5))


def _discard_contradicted_targets(coded: CodedTrials, verdicts: np.ndarray) -> None:
    """Stimuli that merely share their labels with the responses are not correct responses."""
    scores = score_responses(coded.response, coded.correct_response)
    is_rewarded = (verdicts == 1) & (scores >= 0)
    if coded.is_stimulus_correct and is_rewarded.sum() >= 5 and scores[is_rewarded].mean() < 0.6:
        coded.correct_response = np.full(len(scores), ABSENT)
        coded.is_stimulus_correct = False


def _apply_reward(context: ReaderContext, coded: CodedTrials, reward: np.ndarray) -> None:
    name = " and ".join(map(repr, context.roles["reward"]))
    scores = coded.get_scores()
    is_known = ~np.isnan(reward) & (coded.response >= 0)
    levels = np.unique(reward[is_known])
    threshold = levels[0] if len(levels) == 2 and levels[0] > 0 else 0
    verdicts = np.where(is_known, reward > threshold, ABSENT)
    rewards_errors = ((verdicts == 1) & (scores == 0)).any()
    is_stake = len(levels) and levels[0] > 0 and rewards_errors
    if is_stake and context.options.is_auto("reward"):
        raise context.build_error(
            f"The column {name} is positive on every trial, errors included.",
            [
                Reading("it is the amount received", {"reward": context.roles["reward"][0]}),
                Reading("it is the amount at stake, or another covariate", {"reward": None}),
            ],
        )
    if levels.tolist() == [1, 2] and (scores < 0).all() and context.options.is_auto("reward"):
        raise context.build_error(
            f"The column {name} has 1 and 2, which can be amounts or codes for win and loss.",
            [
                Reading("2 is the better outcome", {"reward": context.roles["reward"][0]}),
                Reading("1 is a win and 2 a loss", {"labels": {"reward": {2: 0}}}),
            ],
        )
    is_binary = len(levels) <= 2 and levels.max(initial=0) > 0
    if not is_binary and (rewards_errors or not ((verdicts == 1) & (scores == 1)).any()):
        context.assumptions.append(
            f"The reward in {name} does not say which response was correct, so no trial has "
            "feedback."
        )
        return
    is_complementary = len(coded.responses) == 2 and not _is_partial(verdicts, scores)
    coded.feedback = apply_verdicts(coded.response, verdicts, 2 if is_complementary else 0)
    _discard_contradicted_targets(coded, verdicts)
    context.assumptions.append(
        f"{INFERRED_FEEDBACK} the reward in {name}: a rewarded response counts as "
        "correct, and after an unrewarded one "
        + ("the other response does." if is_complementary else "there is no feedback.")
    )


def _apply_targets(context: ReaderContext, coded: CodedTrials) -> None:
    role = "stimulus" if coded.is_stimulus_correct else "correct_response"
    source = " and ".join(map(repr, context.roles[role]))
    if not context.is_confirmed("feedback"):
        _validate_accuracy_agreement(context, coded, source)
        _validate_other_outcomes(context, coded, source)
    coded.feedback = coded.correct_response
    scope = "where it is marked as shown" if "feedback_shown" in context.roles else "on every trial"
    context.assumptions.append(
        f"There is no feedback column, so the subject is assumed to have been told the correct "
        f"response {scope}; it is taken from the {role.replace('_', ' ')} in {source}."
    )


def _validate_accuracy_agreement(context: ReaderContext, coded: CodedTrials, source: str) -> None:
    if coded.accuracy is None:
        return
    is_disagreement = find_disagreements(coded.accuracy, coded.get_scores())
    # A program that fails to score writes 0 throughout, and scores a late response as wrong.
    tolerance = 0 if coded.is_stimulus_correct else max(1, 0.02 * context.row_count)
    if is_disagreement.sum() <= tolerance or not (coded.accuracy == 1).any():
        return
    _validate_accuracy_column(context, coded)
    name = context.get_column_name("correct")
    raise context.build_error(
        f"The column of right and wrong {name!r} disagrees with taking {source} as the correct "
        f"response in {is_disagreement.sum():,} rows, first in "
        f"{context.table.format_location(is_disagreement)}.",
        [
            Reading(f"{name!r} is what the subject was told", {"correct": name}),
            Reading(f"the subject was told {source}", {"correct": None}),
        ],
    )


def _validate_accuracy_column(context: ReaderContext, coded: CodedTrials) -> None:
    """Raise if a column named `correct` behaves like the correct response."""
    name = context.get_column_name("correct")
    labels = context.get_labels(name)
    if set(get_categories(labels)) != set(coded.responses):
        return
    target = get_codes(labels, coded.responses)
    scores = score_responses(coded.response, target)
    keys = (coded.subject, coded.stimulus)
    is_fixed_by_stimulus = (
        context.row_count >= 3 * patterns.count_levels(*keys)
        and patterns.is_function_of(target, *keys)
        and not patterns.is_function_of(coded.response, *keys)
    )
    accuracy_columns = [
        other
        for other in filter_names(context.get_unassigned_columns(), ".*(?:acc|corr|hit).*")
        if (verdicts := read_verdicts(context, other, "correct")) is not None
        and not find_disagreements(verdicts, scores).any()
        and find_disagreements(verdicts, target).any()
    ]
    if is_fixed_by_stimulus or accuracy_columns:
        raise context.build_error(
            f"The column {name!r} is spelled like right and wrong but behaves like the correct "
            "response.",
            [
                Reading("it is the correct response", {"correct_response": name}),
                Reading("it is right and wrong", {"correct": name}),
            ],
        )


def _validate_other_outcomes(context: ReaderContext, coded: CodedTrials, source: str) -> None:
    """Raise if an unassigned column looks like feedback and differs from the assumed feedback."""
    scores = coded.get_scores()
    readings = []
    for name in find_columns_with_labels(context, coded.responses):
        codes = get_codes(context.get_labels(name), coded.responses)
        is_different = find_disagreements(codes, coded.correct_response) & (coded.response >= 0)
        is_derived = not find_disagreements(codes, coded.response).any() or (
            coded.responses == ["0", "1"] and not find_disagreements(codes, scores).any()
        )
        if is_derived or not is_different.any():
            continue
        # Where the two differ, do the responses follow this column?
        excess = (2 * (coded.response == codes)[is_different] - 1).sum()
        is_named = filter_names([name], _TARGET_PATTERN) and not filter_names(
            [name], "(?:prev|last).*"
        )
        if is_named or excess > 3 * np.sqrt(is_different.sum()):
            advice = {"correct_response": name}
            readings.append(Reading(f"{name!r} is the correct response", advice))
    for name in filter_names(context.get_unassigned_columns(), _OUTCOME_PATTERN):
        verdicts = read_verdicts(context, name, "correct")
        if verdicts is None or filter_names([name], "(?:prev|last).*"):
            continue
        is_constant = patterns.is_function_of(verdicts, coded.subject)
        if not is_constant and find_disagreements(verdicts, scores).any():
            readings.append(Reading(f"{name!r} is the reward", {"reward": name}))
            advice = {"feedback_shown": name}
            readings.append(Reading(f"{name!r} says whether feedback was shown", advice))
    if readings:
        raise context.build_error(
            f"There is no feedback column, and another column contradicts taking {source} as the "
            "feedback.",
            [*readings, Reading(f"the subject was told {source}", {"confirm": "feedback"})],
        )


def _apply_shown_flag(context: ReaderContext, coded: CodedTrials) -> None:
    name = context.get_column_name("feedback_shown")
    is_shown = read_verdicts(context, name, "feedback_shown")
    if is_shown is not None:
        coded.feedback = np.where(is_shown == 1, coded.feedback, ABSENT)
        context.notes.append(f"Trials have feedback only where {name!r} says that it was shown.")
    elif not context.options.is_auto("feedback_shown"):
        raise InputError(
            f"feedback_shown= takes a column of 1 and 0, or yes and no, but {name!r} has "
            f"{format_values(get_categories(context.get_labels(name)))}. Translate them with "
            "labels={'feedback_shown': {...}}."
        )


def _build_unknown_error(
    context: ReaderContext, columns: LabelColumns, coded: CodedTrials
) -> AmbiguityError:
    readings = [
        Reading(f"{name!r} is the correct response, and was shown", {"correct_response": name})
        for name in find_columns_with_labels(context, coded.responses)
    ]
    if "stimulus" in columns and (
        labels := suggest_labels(columns["response"], columns["stimulus"])
    ):
        condition = "every subject named the stimuli with these keys, and was shown the answer"
        readings.append(Reading(condition, {"labels": {"response": labels}}))
    return context.build_error(
        "The feedback is unknown: there is no column for it, and the stimuli "
        f"({format_values(parse_label_types(coded.stimuli)) or 'none'}) are not the responses "
        f"({format_values(parse_label_types(coded.responses))}). Name a column with feedback=, "
        "correct_response=, correct= (right or wrong) or reward=, or make the labels agree with "
        "labels=.",
        [*readings, _NO_FEEDBACK],
    )
