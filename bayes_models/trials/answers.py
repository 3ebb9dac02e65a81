"""The two meanings of a trial's correct answer, and how feedback relates to the response."""

import numpy as np

from bayes_models.trials.table import Codes, Trials

# The start of the reader's assumption about feedback that the subject was not shown.
INFERRED_FEEDBACK = "The feedback is inferred from"


def get_target_responses(trials: Trials) -> Codes:
    """Return the response that belongs to each trial's stimulus; -1 if that is unknown."""
    return np.where(trials.correct_response >= 0, trials.correct_response, trials.feedback)


def get_reinforced_responses(trials: Trials) -> Codes:
    """Return the response that each trial's outcome favors, even by false feedback; or -1."""
    return np.where(trials.feedback >= 0, trials.feedback, trials.correct_response)


def has_response_dependent_feedback(trials: Trials) -> bool:
    """Whether feedback is known exactly where it confirms the response."""
    has_response = trials.response >= 0
    is_known = (trials.feedback >= 0)[has_response]
    is_confirmed = (trials.feedback == trials.response)[has_response]
    return bool(is_known.any() and not is_known.all() and (is_known == is_confirmed).all())


def has_inferred_feedback(trials: Trials) -> bool:
    """Whether the feedback follows from each response and its outcome, and was not shown."""
    is_stated = any(text.startswith(INFERRED_FEEDBACK) for text in trials.assumptions)
    return is_stated or has_response_dependent_feedback(trials)
