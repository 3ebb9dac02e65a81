"""Sequences of stimuli and feedback, without responses, for a model to simulate."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from bayes_models.common.errors import InputError
from bayes_models.trials.design_task import (
    Correct,
    Labels,
    Matrix,
    Probabilities,
    Task,
    align_with_labels,
    create_rng,
    encode_labels,
    extract_labels,
    sample_codes,
    validate_shape,
)
from bayes_models.trials.labels import (
    Label,
    convert_to_list,
    normalize_label,
)
from bayes_models.trials.reward_design import rewarded
from bayes_models.trials.table import ABSENT, Trials

__all__ = [
    "bernoulli",
    "blocked",
    "concepts",
    "markov",
    "partial_reinforcement",
    "repeated_block",
    "rewarded",
    "sequence",
]


class ConceptDistributions(Protocol):
    """The methods of `bm.Concepts` that a design uses."""

    def sample(self, size: int, p: float, seed: np.random.Generator, /) -> tuple[Any, Any]: ...

    def log_likelihood_ratio(self, points: Any, /) -> Any: ...


def bernoulli(
    subjects: int = 20,
    trials: int = 500,
    p: Probabilities = 0.5,
    seed: int | None = 0,
    *,
    stimuli: Labels = None,
    responses: Labels = None,
    correct: Correct = None,
    feedback: Matrix | None = None,
    sessions: int = 1,
) -> Trials:
    """Generate stimuli that are drawn independently on each trial.

    Parameters
    ----------
    subjects : int
        The number of subjects.
    trials : int
        The number of trials in each session.
    p : float, sequence or mapping
        The probability of the first of two stimuli, or one for each stimulus, in order or by label.
    seed : int or None
        The seed of the random draws; None gives a new design each time.
    stimuli : sequence of labels, optional
        The stimulus labels. The default is `responses`, or else 1, 2, ...
    responses : sequence of labels, optional
        The response labels. The default is the stimulus labels.
    correct : mapping or sequence of labels, optional
        Each stimulus's correct response, by label or in order. The default is the response with
        the same label, or else the one with the same index.
    feedback : array_like or mapping, optional
        Π[stimulus][response], the probability that feedback names each response. The remainder
        of a row is the probability of no feedback. None always names the correct response.
    sessions : int
        The number of sessions of each subject.

    Returns
    -------
    Trials
        Trials without responses.

    Raises
    ------
    InputError
        If a count, a probability or a label is invalid.

    Examples
    --------
    >>> import bayes_models as bm
    >>> bm.designs.bernoulli(subjects=2, trials=10, p=0.7)
    <Trials: 20 trials, 2 subjects, 2 stimuli, 2 responses>
    """
    task = Task.from_options(p, stimuli, responses, correct, feedback)
    rng = create_rng(seed)
    return task.build_trials(
        sample_codes(
            task.parse_stimulus_probabilities(p), validate_shape(subjects, sessions, trials), rng
        ),
        rng,
    )


def blocked(
    subjects: int = 20,
    trials: int = 500,
    p: Sequence[Probabilities] = (0.3, 0.7),
    seed: int | None = 0,
    *,
    stimuli: Labels = None,
    responses: Labels = None,
    correct: Correct = None,
    feedback: Matrix | None = None,
    sessions: int = 1,
) -> Trials:
    """Generate blocks of independent stimuli, which divide each session evenly.

    Parameters
    ----------
    subjects : int
        The number of subjects.
    trials : int
        The number of trials in each session.
    p : sequence
        One entry for each block, each as in `bernoulli`.
    seed : int or None
        The seed of the random draws; None gives a new design each time.
    stimuli : sequence of labels, optional
        The stimulus labels. The default is `responses`, or else 1, 2, ...
    responses : sequence of labels, optional
        The response labels. The default is the stimulus labels.
    correct : mapping or sequence of labels, optional
        Each stimulus's correct response, by label or in order. The default is the response with
        the same label, or else the one with the same index.
    feedback : array_like or mapping, optional
        Π[stimulus][response], the probability that feedback names each response. The remainder
        of a row is the probability of no feedback. None always names the correct response.
    sessions : int
        The number of sessions of each subject.

    Returns
    -------
    Trials
        Trials without responses. The column `block` counts the blocks from 1, and
        `condition` numbers the distinct entries of `p`.

    Raises
    ------
    InputError
        If a count, a probability or a label is invalid.

    Examples
    --------
    >>> import bayes_models as bm
    >>> bm.designs.blocked(subjects=1, trials=6, p=[0.2, 0.8, 0.2]).table["condition"].tolist()
    [1, 1, 2, 2, 1, 1]
    """
    if isinstance(p, Mapping) or np.isscalar(p) or not len(p):
        raise InputError(
            f"p= must be a list with one entry per block, such as [0.3, 0.7]; got {p!r}."
        )
    task = Task.from_options(p[0], stimuli, responses, correct, feedback)
    shape = validate_shape(subjects, sessions, trials)
    if trials < len(p):
        raise InputError(f"trials= must be at least the number of blocks, {len(p)}; got {trials}.")
    block_probabilities = [task.parse_stimulus_probabilities(entry) for entry in p]
    block = np.arange(trials) * len(p) // trials
    rng = create_rng(seed)
    block_stimuli = [
        sample_codes(probabilities, (*shape[:2], int(trial_count)), rng)
        for probabilities, trial_count in zip(block_probabilities, np.bincount(block), strict=True)
    ]
    condition_numbers: dict[tuple[float, ...], int] = {}
    condition = np.array(
        [
            condition_numbers.setdefault(tuple(probabilities), len(condition_numbers) + 1)
            for probabilities in block_probabilities
        ]
    )
    columns = {"condition": condition[block], "block": block + 1}
    return task.build_trials(np.concatenate(block_stimuli, axis=-1), rng, columns)


def repeated_block(
    subjects: int = 20,
    trials: int = 500,
    block: Sequence[Label] = (1, 1, 2),
    seed: int | None = 0,
    *,
    stimuli: Labels = None,
    responses: Labels = None,
    correct: Correct = None,
    feedback: Matrix | None = None,
    sessions: int = 1,
) -> Trials:
    """Repeat one block of stimuli to the end of each session.

    Parameters
    ----------
    subjects : int
        The number of subjects.
    trials : int
        The number of trials in each session.
    block : sequence of labels
        The stimulus labels of one repetition.
    seed : int or None
        The seed of the random draws; None gives a new design each time.
    stimuli : sequence of labels, optional
        The stimulus labels. The default is those in `block`.
    responses : sequence of labels, optional
        The response labels. The default is the stimulus labels.
    correct : mapping or sequence of labels, optional
        Each stimulus's correct response, by label or in order. The default is the response with
        the same label, or else the one with the same index.
    feedback : array_like or mapping, optional
        Π[stimulus][response], the probability that feedback names each response. The remainder
        of a row is the probability of no feedback. None always names the correct response.
    sessions : int
        The number of sessions of each subject.

    Returns
    -------
    Trials
        Trials without responses. The column `position` is the index in the block, from 1.

    Raises
    ------
    InputError
        If a count, a probability or a label is invalid.

    Examples
    --------
    >>> import bayes_models as bm
    >>> bm.designs.repeated_block(subjects=1, trials=4, block=[1, 1, 2]).table["stimulus"].tolist()
    [1, 1, 2, 1]
    """
    task = Task.from_options(
        None,
        stimuli if stimuli is not None else extract_labels(block),
        responses,
        correct,
        feedback,
    )
    codes = encode_labels(block, task.stimuli)
    shape = validate_shape(subjects, sessions, trials)
    position = np.arange(trials) % len(codes)
    stimulus = np.broadcast_to(codes[position], shape)
    return task.build_trials(stimulus, create_rng(seed), {"position": position + 1})


def markov(
    subjects: int = 20,
    trials: int = 500,
    transitions: Matrix = ((0.8, 0.2), (0.2, 0.8)),
    seed: int | None = 0,
    *,
    start: Probabilities | None = None,
    stimuli: Labels = None,
    responses: Labels = None,
    correct: Correct = None,
    feedback: Matrix | None = None,
    sessions: int = 1,
) -> Trials:
    """Generate stimuli from a Markov chain.

    Parameters
    ----------
    subjects : int
        The number of subjects.
    trials : int
        The number of trials in each session.
    transitions : array_like or mapping
        Stimulus j follows stimulus i with probability ``transitions[i][j]``.
    seed : int or None
        The seed of the random draws; None gives a new design each time.
    start : float, sequence or mapping, optional
        The probabilities of each session's first stimulus. The default is the stationary ones.
    stimuli : sequence of labels, optional
        The stimulus labels. The default is `responses`, or else 1, 2, ...
    responses : sequence of labels, optional
        The response labels. The default is the stimulus labels.
    correct : mapping or sequence of labels, optional
        Each stimulus's correct response, by label or in order. The default is the response with
        the same label, or else the one with the same index.
    feedback : array_like or mapping, optional
        Π[stimulus][response], the probability that feedback names each response. The remainder
        of a row is the probability of no feedback. None always names the correct response.
    sessions : int
        The number of sessions of each subject.

    Returns
    -------
    Trials
        Trials without responses.

    Raises
    ------
    InputError
        If a count, a probability or a label is invalid.

    Examples
    --------
    >>> import bayes_models as bm
    >>> bm.designs.markov(1, 4, transitions=[[0, 1], [1, 0]], start=[1, 0]).stimulus.tolist()
    [0, 1, 0, 1]
    """
    task = Task.from_options(transitions, stimuli, responses, correct, feedback)
    transition_matrix = np.array(
        [
            task.parse_stimulus_probabilities(row, "transitions")
            for row in align_with_labels(transitions, task.stimuli, "transitions")
        ]
    )
    stimulus_count = len(transition_matrix)
    if start is None:
        balance_equations = np.vstack(
            [transition_matrix.T - np.eye(stimulus_count), np.ones(stimulus_count)]
        )
        initial_probabilities = np.linalg.lstsq(balance_equations, np.eye(stimulus_count + 1)[-1])[
            0
        ].clip(0)
    else:
        initial_probabilities = task.parse_stimulus_probabilities(start, "start")
    rng = create_rng(seed)
    stimulus = np.empty(validate_shape(subjects, sessions, trials), np.int32)
    stimulus[..., 0] = sample_codes(initial_probabilities, (subjects, sessions), rng)
    thresholds = transition_matrix.cumsum(axis=1)[:, :-1]
    for trial in range(1, trials):
        uniform_draws = rng.random((subjects, sessions, 1))
        stimulus[..., trial] = (uniform_draws >= thresholds[stimulus[..., trial - 1]]).sum(axis=-1)
    return task.build_trials(stimulus, rng)


def partial_reinforcement(
    subjects: int = 20,
    trials: int = 500,
    p: Probabilities = 0.5,
    seed: int | None = 0,
    *,
    feedback: Matrix = ((0.8, 0.2), (0.2, 0.8)),
    stimuli: Labels = None,
    responses: Labels = None,
    correct: Correct = None,
    sessions: int = 1,
) -> Trials:
    """Generate independent stimuli with random feedback.

    Parameters
    ----------
    subjects : int
        The number of subjects.
    trials : int
        The number of trials in each session.
    p : float, sequence or mapping
        The probability of the first of two stimuli, or one for each stimulus, in order or by label.
    seed : int or None
        The seed of the random draws; None gives a new design each time.
    feedback : array_like or mapping, optional
        Π[stimulus][response], the probability that feedback names each response. The remainder
        of a row is the probability of no feedback.
    stimuli : sequence of labels, optional
        The stimulus labels. The default is `responses`, or else 1, 2, ...
    responses : sequence of labels, optional
        The response labels. The default is the stimulus labels.
    correct : mapping or sequence of labels, optional
        Each stimulus's correct response, by label or in order. The default is the response with
        the same label, or else the one with the same index.
    sessions : int
        The number of sessions of each subject.

    Returns
    -------
    Trials
        Trials without responses.

    Raises
    ------
    InputError
        If a count, a probability or a label is invalid.

    Examples
    --------
    >>> import bayes_models as bm
    >>> bm.designs.partial_reinforcement(1, 3, feedback=[[0, 1], [0, 1]]).feedback.tolist()
    [1, 1, 1]
    """
    return bernoulli(
        subjects,
        trials,
        p,
        seed,
        stimuli=stimuli,
        responses=responses,
        correct=correct,
        feedback=feedback,
        sessions=sessions,
    )


def sequence(
    stimuli: Sequence[Label],
    feedback: Sequence[Label | None] | None = None,
    *,
    subjects: int = 1,
    labels: Labels = None,
    responses: Labels = None,
    correct: Correct = None,
    sessions: int = 1,
) -> Trials:
    """Use an explicit sequence of stimuli, the same for each subject and session.

    Parameters
    ----------
    stimuli : sequence of labels
        The stimulus label of each trial.
    feedback : sequence of labels, optional
        A response label, or None, for each trial. The default is the correct response.
    subjects : int
        The number of subjects.
    labels : sequence of labels, optional
        All stimulus labels in order. The default is those in `stimuli`.
    responses : sequence of labels, optional
        The response labels. The default is the stimulus labels.
    correct : mapping or sequence of labels, optional
        Each stimulus's correct response, by label or in order. The default is the response with
        the same label, or else the one with the same index.
    sessions : int
        The number of sessions of each subject.

    Returns
    -------
    Trials
        Trials without responses.

    Raises
    ------
    InputError
        If a count, a probability or a label is invalid.

    Examples
    --------
    >>> import bayes_models as bm
    >>> bm.designs.sequence(["a", "a", "b"], feedback=["a", None, "b"]).feedback.tolist()
    [0, -1, 1]
    """
    labels = extract_labels(stimuli) if labels is None else labels
    if feedback is None:
        task = Task.from_options(None, labels, responses, correct, None)
        feedback_codes = None
    else:
        if len(convert_to_list(feedback)) != len(stimuli):
            raise InputError(f"feedback= needs an entry for each of the {len(stimuli):,} trials.")
        feedback_labels = [
            label for label in feedback if label is not None and normalize_label(label)
        ]
        if (
            responses is None
            and correct is None
            and set(map(normalize_label, feedback_labels)) - set(map(normalize_label, labels))
        ):
            responses = extract_labels(feedback_labels)
        task = Task.from_options(None, labels, responses, correct, None, has_feedback=True)
        feedback_codes = np.full(len(stimuli), ABSENT)
        if feedback_labels:
            feedback_codes[[bool(normalize_label(label)) for label in feedback]] = encode_labels(
                feedback_labels, task.responses
            )
    codes = encode_labels(stimuli, task.stimuli)
    stimulus = np.broadcast_to(codes, validate_shape(subjects, sessions, len(codes)))
    return task.build_trials(stimulus, create_rng(0), feedback_codes=feedback_codes)


def concepts(
    concepts: ConceptDistributions,
    subjects: int = 20,
    trials: int = 500,
    p: float = 0.5,
    seed: int | None = 0,
    *,
    responses: Labels = None,
    feedback: Matrix | None = None,
    sessions: int = 1,
) -> Trials:
    """Generate points from two normal concepts. The stimulus label is the concept.

    Parameters
    ----------
    concepts : Concepts
        The two distributions.
    subjects : int
        The number of subjects.
    trials : int
        The number of trials in each session.
    p : float
        The probability of the first concept.
    seed : int or None
        The seed of the random draws; None gives a new design each time.
    responses : sequence of labels, optional
        The response labels. The default is the stimulus labels.
    feedback : array_like or mapping, optional
        Π[stimulus][response], the probability that feedback names each response. The remainder
        of a row is the probability of no feedback. None always names the correct response.
    sessions : int
        The number of sessions of each subject.

    Returns
    -------
    Trials
        Trials without responses. The coordinates are in `x` and `y`, or in `x1`, `x2`, ...
        for more dimensions, and their log-likelihood ratio is in `llr`.

    Raises
    ------
    InputError
        If a count, a probability or a label is invalid.

    Examples
    --------
    >>> import bayes_models as bm
    >>> bm.designs.concepts(bm.Concepts(1, -1, 1), subjects=1, trials=10).coordinates
    ('x',)
    """
    task = Task.from_options(p, None, responses, None, feedback)
    rng = create_rng(seed)
    shape = validate_shape(subjects, sessions, trials)
    points, concept = concepts.sample(
        int(np.prod(shape)), task.parse_stimulus_probabilities(p)[0], rng
    )
    dimension_count = points.shape[1]
    names = (
        ["x", "y"][:dimension_count]
        if dimension_count <= 2
        else [f"x{n + 1}" for n in range(dimension_count)]
    )
    columns = dict(zip(names, points.T, strict=True), llr=concepts.log_likelihood_ratio(points))
    return task.build_trials(
        concept.reshape(shape),
        rng,
        {n: v.reshape(shape) for n, v in columns.items()},
        coordinates=names,
    )
