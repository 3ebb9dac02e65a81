"""What a feedback column holds: responses, right and wrong, or rewards."""

from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from bayes_models.trials.labels import are_numbers, format_values, get_categories, parse_label_types
from bayes_models.trials.reader import patterns
from bayes_models.trials.reader.ambiguity import AmbiguityError, Reading
from bayes_models.trials.reader.context import ReaderContext
from bayes_models.trials.reader.missing_values import LabelColumns, is_marker
from bayes_models.trials.reader.responses import CodedTrials, suggest_labels
from bayes_models.trials.reader.verdicts import apply_verdicts, find_disagreements, read_verdicts
from bayes_models.trials.table import ABSENT

_MIN_FLAG_TRIAL_COUNT = 8
_MIN_TEST_TRIAL_COUNT = 40


def build_reassignment(context: ReaderContext, name: str, role: str) -> dict[str, Any]:
    """Return the options that give a column to `role`, and take it from the roles it has."""
    advice: dict[str, Any] = {role: name}
    for other in ("feedback", "correct"):
        if other != role and context.roles.get(other) == [name]:
            advice |= {} if context.options.is_auto(other) else {other: "auto"}
    return advice


def classify_feedback(context: ReaderContext, columns: LabelColumns) -> np.ndarray | None:
    """Return the feedback as verdicts if it can be; keep it in `columns` if it can be responses."""
    if "feedback" not in columns:
        return None
    name = context.get_column_name("feedback")
    labels = {role: set(get_categories(column)) for role, column in columns.items()}
    stimuli = labels.get("stimulus", set())
    known = labels.get("response", set()) | labels.get("correct_response", set())
    known |= set(context.options.responses)
    responses = {label for label in known if not is_marker(label)}
    if len(responses) < 2 and responses <= stimuli:
        known |= stimuli
    values = {label for label in labels["feedback"] if not is_marker(label) or label == "-1"}
    is_response_coded = values <= known or not known or (len(responses) == 1 and responses < values)
    verdicts = read_verdicts(context, name, "feedback")
    if verdicts is not None and {"-1", "0", "1"} <= values and "response" in columns:
        response = columns["response"][columns["feedback"] == "-1"].dropna()
        if not all(map(is_marker, response.unique())):
            if is_response_coded and {"-1", "0", "1"} <= known:
                return None
            raise _build_content_error(context, columns, is_signed=True)
    if verdicts is not None:
        is_outcome = context.roles.get("reward") == [name]
        if not is_response_coded or (is_outcome and not _is_declared_response_coded(context)):
            del columns["feedback"]
        return verdicts
    is_superset = responses <= values and (values <= stimuli or len(values) <= 2 * len(responses))
    is_known = columns["feedback"].dropna().map(lambda n: n in known or is_marker(n)).astype(bool)
    if is_response_coded or is_superset or is_known.mean() >= 0.9 or values <= stimuli & known:
        return None
    if len(values) == 2 and are_numbers(values) and min(map(float, values)) <= 0:
        context.roles.setdefault("reward", [name])
        if context.roles["reward"] == [name] and max(map(float, values)) > 0:
            del columns["feedback"]
            return None
    raise _build_content_error(context, columns, is_signed=False)


def _is_declared_response_coded(context: ReaderContext) -> bool:
    options = context.options
    is_named = not options.is_auto("feedback")
    return context.is_confirmed("feedback") or (is_named and bool(options.responses))


def _build_content_error(
    context: ReaderContext, columns: LabelColumns, is_signed: bool
) -> AmbiguityError:
    name = context.get_column_name("feedback")
    values = get_categories(columns["feedback"])
    readings = []
    if are_numbers([value for value in values if not is_marker(value)]):
        readings.append(Reading("it is the reward", build_reassignment(context, name, "reward")))
    if is_signed:
        advice = {"labels": {"feedback": {-1: "NA"}}}
        readings.append(Reading("-1 means that no feedback was given", advice))
    elif "response" in columns and (
        labels := suggest_labels(columns["response"], columns["feedback"])
    ):
        condition = "it is the correct response, under other names"
        readings.append(Reading(condition, {"labels": {"response": labels}}))
    if len(values) == 2:
        readings += [
            _build_verdict_reading(*pair) for pair in permutations(parse_label_types(values))
        ]
    readings.append(Reading("no feedback was given", {"feedback": None}))
    return context.build_error(
        f"The feedback column {name!r} has {format_values(values)}, which are neither the "
        "responses nor "
        "right and wrong. labels={'feedback': {...}} can translate them to 'correct' and 'wrong', "
        "feedback= can name another column, and feedback_shown= takes a yes/no column.",
        readings,
    )


def _build_verdict_reading(right: object, wrong: object) -> Reading:
    labels = {"feedback": {right: "correct", wrong: "wrong"}}
    return Reading(f"{right!r} means right and {wrong!r} means wrong", {"labels": labels})


def validate_not_flag(context: ReaderContext, coded: CodedTrials, verdicts: np.ndarray) -> None:
    """Raise if a binary feedback column seems to say only whether feedback was shown."""
    is_answered = coded.response >= 0
    if context.is_confirmed("feedback") or is_answered.sum() < _MIN_FLAG_TRIAL_COUNT:
        return
    name = context.get_column_name("feedback")
    scores = coded.get_scores()
    is_response_coded = (coded.feedback >= 0).any()
    is_blocked = patterns.is_blocked(verdicts[is_answered], coded.subject[is_answered])
    if is_response_coded:
        is_unrelated = (
            coded.is_stimulus_correct
            and is_answered.sum() >= _MIN_TEST_TRIAL_COUNT
            and len(coded.responses) == 2
            and not patterns.are_associated(coded.response, coded.feedback)
            and not patterns.are_associated(scores, verdicts)
        )
        is_flag = (
            (is_blocked or is_unrelated)
            and not _is_declared_response_coded(context)
            and find_disagreements(coded.feedback, coded.correct_response).mean() > 0.25
        )
    elif (scores >= 0).any():
        is_contradicted = find_disagreements(verdicts, scores).sum() >= (1 if is_blocked else 3)
        is_worded = {"correct", "incorrect", "wrong"} & {
            label.casefold().rstrip("!.") for label in get_categories(context.get_labels(name))
        }
        is_independent = is_blocked or not patterns.are_associated(scores, verdicts)
        is_flag = is_contradicted and is_independent and not is_worded
    else:
        implied = apply_verdicts(coded.response, verdicts, len(coded.responses))
        is_known = implied >= 0
        keys = (coded.subject[is_known], coded.session[is_known], coded.stimulus[is_known])
        is_flag = is_blocked and not patterns.is_function_of(implied[is_known], *keys)
    if not is_flag:
        return
    readings = [
        Reading(
            "it says whether feedback was shown",
            build_reassignment(context, name, "feedback_shown"),
        ),
        Reading(
            "it says whether the subject was told 'right'",
            build_reassignment(context, name, "correct"),
        ),
    ]
    if is_response_coded:
        readings.append(Reading("it is the response that was shown", {"confirm": "feedback"}))
    raise context.build_error(
        f"The feedback column {name!r} is binary but does not vary with the accuracy of the "
        "responses.",
        readings,
    )


def validate_not_verdicts(
    context: ReaderContext, coded: CodedTrials, verdicts: np.ndarray, has_coordinates: bool
) -> None:
    """Raise if feedback spelled like the responses fits as well or better as right and wrong."""
    if _is_declared_response_coded(context) or not (coded.response >= 0).any():
        return
    name = context.get_column_name("feedback")
    has_targets = (coded.correct_response >= 0).any()
    if len(coded.responses) > 2:
        # Feedback that never names some of the responses is not made of responses.
        is_ambiguous = bool(
            not has_targets or find_disagreements(coded.feedback, coded.correct_response).any()
        )
    elif not coded.stimuli and not has_coordinates and not has_targets:
        is_ambiguous = True
    else:
        is_ambiguous = _fits_as_verdicts(coded, verdicts)
    if is_ambiguous:
        raise context.build_error(
            f"The column {name!r} is spelled like the responses but behaves like right and wrong.",
            [
                Reading("it is right and wrong", build_reassignment(context, name, "correct")),
                Reading("it is the reward", build_reassignment(context, name, "reward")),
                Reading(
                    "it is the response that the subject was told was correct",
                    {"feedback": name, "responses": parse_label_types(coded.responses)},
                ),
            ],
        )


def validate_not_recoded_verdicts(context: ReaderContext, coded: CodedTrials) -> None:
    """Raise if feedback such as 1 and 2, for right and wrong, only looks like the responses."""
    is_known = (coded.feedback >= 0) & (coded.response >= 0)
    if (
        len(coded.responses) != 2
        or context.has_standard_layout
        or is_known.sum() < _MIN_TEST_TRIAL_COUNT
        or _is_declared_response_coded(context)
    ):
        return
    right = int(np.bincount(coded.feedback[is_known]).argmax())
    verdicts = np.where(is_known, coded.feedback == right, ABSENT)
    if _compare_agreements(coded, verdicts).favors_verdicts(min_rate=0.75):
        labels = parse_label_types(coded.responses)
        name = context.get_column_name("feedback")
        raise context.build_error(
            f"The column {name!r} is spelled like the responses but behaves like right and wrong.",
            [
                _build_verdict_reading(labels[right], labels[1 - right]),
                Reading("it is the response that was shown", {"confirm": "feedback"}),
            ],
        )


class _Agreements(NamedTuple):
    """How often the feedback is the stimulus's correct or modal one, under each reading."""

    as_verdicts: int
    as_responses: int
    trial_count: int
    margin: float
    has_targets: bool

    def favors_verdicts(self, min_rate: float = 0) -> bool:
        is_exact = self.as_responses + 1 < self.as_verdicts == self.trial_count
        is_better = self.as_verdicts - self.as_responses > self.margin
        return is_exact or (is_better and self.as_verdicts > min_rate * self.trial_count)


def _fits_as_verdicts(coded: CodedTrials, verdicts: np.ndarray) -> bool:
    agreements = _compare_agreements(coded, verdicts)
    if agreements.favors_verdicts():
        return True
    is_fixed = agreements.as_responses > max(0.95 * agreements.trial_count, agreements.as_verdicts)
    if agreements.has_targets or is_fixed:
        return False
    if coded.accuracy is not None and not find_disagreements(coded.accuracy, verdicts).any():
        return True
    # The stimuli do not decide, so compare the accuracy that each reading gives the subjects.
    is_answered = coded.response >= 0
    excess = (verdicts == 1)[is_answered].sum() - (coded.feedback == coded.response)[
        is_answered
    ].sum()
    return bool(excess > agreements.margin)


def _compare_agreements(coded: CodedTrials, verdicts: np.ndarray) -> _Agreements:
    implied = apply_verdicts(coded.response, verdicts, 2)
    is_known = (implied >= 0) & (coded.feedback >= 0)
    target = coded.correct_response[is_known]
    keys = (coded.subject[is_known], coded.session[is_known], coded.stimulus[is_known])
    cell = patterns.combine_codes(*keys)

    def count_agreements(feedback: np.ndarray) -> int:
        if (target >= 0).all():
            return int((feedback[is_known] == target).sum())
        shape = (patterns.count_levels(cell), 2)
        return int(patterns.count_pairs(cell, feedback[is_known], shape).max(axis=1).sum())

    return _Agreements(
        count_agreements(implied),
        count_agreements(coded.feedback),
        len(cell),
        # If neither reading fitted, the difference would be a sum of this many random signs.
        3 * float(np.sqrt((implied != coded.feedback)[is_known].sum())),
        bool((target >= 0).all()),
    )
