"""The design in which each response earns a reward with some probability."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.common.validation import validate_integer
from bayes_models.trials.design_task import (
    Labels,
    Matrix,
    Probabilities,
    align_with_labels,
    create_rng,
    parse_probabilities,
    sample_codes,
    validate_shape,
)
from bayes_models.trials.labels import Label, convert_to_list, get_declared_names, parse_label_types
from bayes_models.trials.limits import validate_limit
from bayes_models.trials.reward_schedule import get_schedule_column
from bayes_models.trials.table import ABSENT, Trials, from_codes


def rewarded(
    subjects: int = 20,
    trials: int = 200,
    reward: Probabilities | Matrix = (0.8, 0.2),
    seed: int | None = 0,
    *,
    p: Probabilities | None = None,
    reversals: int | Sequence[int] = 0,
    win: Probabilities | Matrix = 1.0,
    loss: Probabilities | Matrix = 0.0,
    feedback: bool = False,
    stimuli: Labels = None,
    responses: Labels = None,
    sessions: int = 1,
) -> Trials:
    """Generate trials on which each response wins with some probability.

    Parameters
    ----------
    subjects : int
        The number of subjects.
    trials : int
        The number of trials in each session.
    reward : array_like or mapping
        The probability of a win, by response for a task without stimuli, or by stimulus and
        response. ``[[0.7, 0], [0, 0.4]]`` rewards only some correct responses.
    seed : int or None
        The seed of the random draws; None gives a new design each time.
    p : float, sequence or mapping, optional
        The probabilities of the stimuli, as in `bernoulli`. The default is equal ones.
    reversals : int or sequence of int
        The number of evenly spaced reversals in each session, or the trials, counted from 1, on
        which they take effect. Each passes every response's probabilities and amounts to the next
        response, which exchanges two responses.
    win, loss : float, array_like or mapping
        The reward for a win and for no win: one amount, or amounts by response, or by stimulus
        and response.
    feedback : bool
        Whether the subject is told which response wins. If so, at most one wins on a trial, and
        each stimulus's probabilities must sum to at most 1. If not, they win independently.
    stimuli, responses : sequence of labels, optional
        The labels. The default is the keys of `reward`, or else 1, 2, ...
    sessions : int
        The number of sessions of each subject.

    Returns
    -------
    Trials
        Trials without responses. The columns ``reward_if_<response>`` hold what each response
        would earn, and `correct_response` the one with the highest expected reward. With
        reversals, `block` counts the blocks from 1.

    Raises
    ------
    InputError
        If a count, a probability, an amount or a label is invalid.

    Examples
    --------
    >>> import bayes_models as bm
    >>> design = bm.designs.rewarded(1, 4, {"left": 1, "right": 0}, reversals=1)
    >>> design.table["reward_if_left"].tolist()
    [1.0, 1.0, 0.0, 0.0]
    """
    shape = validate_shape(subjects, sessions, trials)
    stimulus_labels, response_labels = _find_labels(reward, stimuli, responses)
    probabilities, wins, losses = (
        _parse_table(value, stimulus_labels, response_labels, option)
        for option, value in {"reward": reward, "win": win, "loss": loss}.items()
    )
    if not ((probabilities >= 0) & (probabilities <= 1)).all():
        raise InputError(
            f"reward= must be probabilities from 0 to 1; got {reward!r}. Give amounts with win= "
            "and loss=."
        )
    if not isinstance(feedback, bool):
        raise InputError(f"feedback= must be True or False in this design; got {feedback!r}.")
    if feedback and (probabilities.sum(1) > 1 + 1e-6).any():
        raise InputError(
            "With feedback=True at most one response wins, so each stimulus's probabilities in "
            f"reward= must sum to at most 1; got {reward!r}."
        )
    if p is not None and not stimulus_labels:
        raise InputError("p= is for a task with stimuli. Give reward= by stimulus and response.")
    row_count, response_count = probabilities.shape
    rng = create_rng(seed)
    frequencies = (
        np.ones(row_count) if p is None else parse_probabilities(p, stimulus_labels, "p", True)
    )
    row = sample_codes(frequencies, shape, rng).reshape(-1, 1)
    block = np.tile(_number_blocks(reversals, trials), subjects * sessions)
    column = (np.arange(response_count) - block[:, None]) % response_count
    if feedback:
        thresholds = probabilities[row, column].cumsum(1)
        winner = (rng.random(row.shape) >= thresholds).sum(1)
        is_win = winner[:, None] == np.arange(response_count)
    else:
        is_win = rng.random(column.shape) < probabilities[row, column]
    schedule = np.where(is_win, wins[row, column], losses[row, column])
    expected_rewards = probabilities * wins + (1 - probabilities) * losses
    is_best = np.isclose(expected_rewards, expected_rewards.max(1, keepdims=True), atol=0)
    return from_codes(
        subject=np.arange(subjects).repeat(sessions * trials),
        session=np.tile(np.arange(sessions).repeat(trials), subjects),
        stimulus=row[:, 0] if stimulus_labels else ABSENT,
        stimuli=stimulus_labels,
        responses=response_labels,
        feedback=_find_single_response(is_win) if feedback else ABSENT,
        correct_response=_find_single_response(is_best[row, column]),
        columns=({"block": block + 1} if block.any() else {})
        | dict(zip(map(get_schedule_column, response_labels), schedule.T, strict=True)),
    )


def _find_single_response(mask: np.ndarray) -> np.ndarray:
    """Return the response that each row of `mask` marks, or -1 unless it marks exactly one."""
    return np.where(mask.sum(1) == 1, mask.argmax(1), ABSENT)


def _get_entries(table: Any) -> list[Any]:
    return list(table.values()) if isinstance(table, Mapping) else convert_to_list(table)


def _is_nested(table: Any) -> bool:
    return any(np.iterable(entry) and not isinstance(entry, str) for entry in _get_entries(table))


def _find_labels(
    reward: Any, stimuli: Labels, responses: Labels
) -> tuple[list[Label], list[Label]]:
    """Return the stimuli, which may be none, and the responses."""

    def get_labels(declared: Labels, tables: list[Any], option: str) -> list[Label]:
        if declared is None and all(isinstance(table, Mapping) for table in tables):
            declared = list(dict.fromkeys(label for table in tables for label in table))
        elif declared is None:
            declared = range(1, len(_get_entries(tables[0])) + 1)
        return parse_label_types(get_declared_names(declared, option))

    rows = _get_entries(reward) if _is_nested(reward) else [reward]
    if responses is None and max(len(_get_entries(row)) for row in rows) < 1:
        raise InputError("reward= must give a probability for each response, as in [0.8, 0.2].")
    response_labels = get_labels(responses, rows, "responses")
    validate_limit("responses", len(response_labels))
    if len(response_labels) < 2:
        raise InputError(
            f"reward= must give probabilities for two or more responses; got {reward!r}."
        )
    has_stimuli = _is_nested(reward) or stimuli is not None
    return get_labels(stimuli, [reward], "stimuli") if has_stimuli else [], response_labels


def _parse_table(value: Any, stimuli: list[Label], responses: list[Label], option: str) -> Array:
    """Return (stimulus or 1, response) from a number, a row, or a row for each stimulus."""
    if _is_nested(value) and not stimuli:
        raise InputError(f"{option}= has rows by stimulus, so reward= must have them too.")
    rows = align_with_labels(value, stimuli, option) if _is_nested(value) else [value]
    entries = [
        align_with_labels(row, responses, option, 0.0)
        if np.iterable(row)
        else [row] * len(responses)
        for row in rows
    ]
    try:
        table = np.asarray_chkfinite(entries, float)
    except TypeError, ValueError:
        raise InputError(f"{option}= must hold finite numbers; got {value!r}.") from None
    return np.broadcast_to(table, (len(stimuli) or 1, len(responses)))


def _number_blocks(reversals: int | Sequence[int], trial_count: int) -> np.ndarray:
    """Return the number of reversals up to each trial of a session."""
    if not isinstance(reversals, Sequence | np.ndarray):
        validate_integer("reversals", reversals, 0)
        if reversals >= trial_count:
            raise InputError(f"reversals= must be below trials={trial_count}; got {reversals}.")
        return np.arange(trial_count) * (reversals + 1) // trial_count
    for trial in reversals:
        validate_integer("reversals", trial, 2)
    if (np.diff([*reversals, trial_count + 1]) <= 0).any():
        raise InputError(
            f"reversals= must be increasing trials from 2 to {trial_count}; got {reversals!r}."
        )
    return np.searchsorted(reversals, np.arange(1, trial_count + 1), side="right")
