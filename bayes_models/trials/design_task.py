"""The labels, probabilities and random numbers from which designs are built."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_models.common.errors import InputError
from bayes_models.common.validation import validate_integer
from bayes_models.trials.labels import (
    Label,
    convert_to_list,
    find_label,
    format_values,
    get_declared_names,
    normalize_label,
    parse_label_types,
    sort_naturally,
)
from bayes_models.trials.limits import validate_limit
from bayes_models.trials.table import ABSENT, Trials, from_codes

type Probabilities = ArrayLike | Mapping[Any, float]
type Matrix = ArrayLike | Mapping[Any, Probabilities]
type Labels = Sequence[Label] | None
type Correct = Mapping[Any, Label] | Sequence[Label] | None

# Makes a design's random numbers independent of those of responses simulated with the same seed.
_DESIGN_STREAM = 0xDE5167
_SUM_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Task:
    """The labels, and the rule that gives feedback for each stimulus."""

    stimuli: list[Label]
    responses: list[Label]
    correct: np.ndarray
    reinforcement: np.ndarray | None

    @classmethod
    def from_options(
        cls,
        per_stimulus: Any,
        stimuli: Labels,
        responses: Labels,
        correct: Correct,
        feedback: Matrix | None,
        has_feedback: bool = False,
    ) -> Task:
        """Labels that are not given follow from an option with an entry for each stimulus."""
        if stimuli is None:
            mapping_options = [
                v for v in (per_stimulus, correct, feedback) if isinstance(v, Mapping)
            ]
            stimulus_count = max(2, len(convert_to_list(per_stimulus)))
            if mapping_options:
                stimuli = list(mapping_options[0])
            elif responses is not None and len(convert_to_list(responses)) == stimulus_count:
                stimuli = responses
            else:
                stimuli = range(1, stimulus_count + 1)
        stimulus_labels = parse_label_types(get_declared_names(stimuli, "stimuli"))
        feedback_rows = (
            None if feedback is None else align_with_labels(feedback, stimulus_labels, "feedback")
        )
        correct_labels = (
            None if correct is None else align_with_labels(correct, stimulus_labels, "correct")
        )
        if responses is None:
            if correct_labels is not None:
                responses = extract_labels(correct_labels)
            elif feedback_rows and all(isinstance(row, Mapping) for row in feedback_rows):
                responses = extract_labels([label for row in feedback_rows for label in row])
            elif feedback_rows and len(convert_to_list(feedback_rows[0])) not in (
                1,
                len(stimulus_labels),
            ):
                responses = range(1, len(feedback_rows[0]) + 1)
        response_labels = (
            stimulus_labels
            if responses is None
            else parse_label_types(get_declared_names(responses, "responses"))
        )
        validate_limit("responses", len(response_labels))
        if len(response_labels) < 2:
            raise InputError("A design needs at least two responses. List them with responses=.")
        if correct_labels is not None:
            correct_codes = encode_labels(correct_labels, response_labels)
        elif set(stimulus_labels) <= set(response_labels):
            correct_codes = encode_labels(stimulus_labels, response_labels)
        elif len(stimulus_labels) == len(response_labels):
            correct_codes = np.arange(len(stimulus_labels))
        elif feedback_rows or has_feedback:
            correct_codes = np.full(len(stimulus_labels), ABSENT)
        else:
            raise InputError(
                f"correct= must give one of the responses {format_values(response_labels)} for "
                f"each of the stimuli {format_values(stimulus_labels)}."
            )
        matrix = feedback_rows and [
            parse_probabilities(row, response_labels, "feedback", is_normalized=False)
            for row in feedback_rows
        ]
        return cls(
            stimulus_labels, response_labels, correct_codes, np.array(matrix) if matrix else None
        )

    def parse_stimulus_probabilities(self, p: Probabilities, option: str = "p") -> np.ndarray:
        return parse_probabilities(p, self.stimuli, option, is_normalized=True)

    def build_trials(
        self,
        stimulus: np.ndarray,
        rng: np.random.Generator,
        columns: Mapping[str, np.ndarray] | None = None,
        feedback_codes: np.ndarray | None = None,
        coordinates: Sequence[str] | None = None,
    ) -> Trials:
        """Trials from stimuli by subject, session and trial."""

        def flatten_values(values: np.ndarray) -> np.ndarray:
            return np.broadcast_to(values, stimulus.shape).ravel()

        if self.reinforcement is not None:
            uniform_draws = rng.random(stimulus.shape)
            sampled_codes = np.zeros(stimulus.shape, np.int32)
            for threshold in self.reinforcement.cumsum(axis=1).T:
                sampled_codes += uniform_draws >= threshold[stimulus]
            feedback_codes = np.where(sampled_codes < len(self.responses), sampled_codes, ABSENT)
        subject, session, _ = np.ix_(*map(np.arange, stimulus.shape))
        return from_codes(
            subject=flatten_values(subject),
            session=flatten_values(session),
            stimulus=flatten_values(stimulus),
            stimuli=self.stimuli,
            responses=self.responses,
            feedback=flatten_values(
                self.correct[stimulus] if feedback_codes is None else feedback_codes
            ),
            correct_response=flatten_values(self.correct[stimulus]),
            columns={name: flatten_values(values) for name, values in (columns or {}).items()},
            coordinates=coordinates,
        )


def create_rng(seed: int | None) -> np.random.Generator:
    if seed is not None:
        validate_integer("seed", seed, 0)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_DESIGN_STREAM,)))


def validate_shape(subjects: int, sessions: int, trials: int) -> tuple[int, int, int]:
    for name, count in {"subjects": subjects, "sessions": sessions, "trials": trials}.items():
        validate_integer(name, count, 1)
    validate_limit("subjects", subjects)
    validate_limit("trials", subjects * sessions * trials)
    return subjects, sessions, trials


def sample_codes(p: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    return rng.choice(len(p), size=shape, p=p / p.sum())


def extract_labels(values: Sequence[Label]) -> list[Label]:
    if isinstance(values, str) or not convert_to_list(values):
        raise InputError(
            f"The sequence must be a list of labels, such as [1, 1, 2]; got {values!r}."
        )
    return parse_label_types(
        sort_naturally({normalize_label(value) for value in convert_to_list(values)})
    )


def encode_labels(values: Sequence[Label], labels: list[Label]) -> np.ndarray:
    code_by_label = {normalize_label(label): index for index, label in enumerate(labels)}
    names = [normalize_label(value) for value in convert_to_list(values)]
    if not names:
        raise InputError("The sequence is empty. Give at least one stimulus.")
    code_by_label |= {name: find_label(labels, name) for name in set(names) - set(code_by_label)}
    return np.array([code_by_label[name] for name in names])


def align_with_labels(
    values: Any, labels: list[Label], option: str, default: Any = None
) -> list[Any]:
    """One entry for each label, from a list or a mapping."""
    if isinstance(values, Mapping):
        entries = [default] * len(labels)
        for label, value in values.items():
            entries[find_label(labels, label)] = value
    else:
        entries = convert_to_list(values)
    if len(entries) != len(labels) or any(entry is None for entry in entries):
        raise InputError(f"{option}= needs one entry for each of {format_values(labels)}.")
    return entries


def parse_probabilities(
    p: Any, labels: list[Label], option: str, is_normalized: bool
) -> np.ndarray:
    """Probabilities of the labels, which sum to 1 if `is_normalized` and otherwise to at most 1."""
    is_first_of_two = not np.iterable(p) and len(labels) == 2
    entries = [p] if is_first_of_two else align_with_labels(p, labels, option, default=0.0)
    try:
        values = np.array([float(entry) for entry in entries])
    except TypeError, ValueError:
        raise InputError(f"{option}= must be probabilities; got {p!r}.") from None
    values = np.append(values, 1 - values) if is_first_of_two else values
    excess = values.sum() - 1
    if (
        not (values >= 0).all()
        or excess > _SUM_TOLERANCE
        or (is_normalized and excess < -_SUM_TOLERANCE)
    ):
        total = "1" if is_normalized else "at most 1"
        raise InputError(
            f"{option}= must be probabilities from 0 to 1 that sum to {total}; got {p!r}."
        )
    return values
