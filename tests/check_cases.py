"""Designs, models and planted violations for the tests of the predictive checks."""

from dataclasses import replace

import numpy as np
import pandas as pd

import bayes_models as bm
from bayes_models.evaluation.checks import verdicts
from bayes_models.inference.posterior import Posterior
from bayes_models.results.fit import Fit
from bayes_models.specification.bound_model import BoundModel
from bayes_models.trials import from_codes

TWO_CHOICE_MODEL = bm.TwoChoice(theta=0.2, bias=0, eta=0.3, start="uniform")
RATING_MODEL = bm.ProbabilityJudgement(lambda_=0.6, mu=0.0, sigma=0.4)
CUTOFF_MODEL = bm.CutoffObserver(cutoff=0.0, noise=1.0)
CONCEPTS = bm.theory.Concepts([0.6], [-0.6], covariance=1)


def make_phased_design(*schedules, subject_count=8, trial_count=300):
    """Return a design with a condition for each (P, probability of truthful feedback)."""
    rng = np.random.default_rng(0)
    condition = np.tile(np.repeat(np.arange(len(schedules)), trial_count), subject_count)
    p, p_truthful = np.array(schedules)[condition].T
    stimulus = (rng.random(len(p)) > p).astype(int)
    return from_codes(
        subject=np.repeat(np.arange(subject_count), trial_count * len(schedules)),
        stimulus=stimulus,
        stimuli=[1, 2],
        responses=[1, 2],
        correct_response=stimulus,
        feedback=np.where(rng.random(len(p)) < p_truthful, stimulus, 1 - stimulus),
        columns={"condition": condition},
    )


def make_two_set_design():
    design = bm.designs.concepts(CONCEPTS, 8, 400)
    is_late = design.table["trial"] > 200
    return design.assign(condition=is_late * 1, x=design.table["x"] + 0.8 * is_late)


def replace_responses(trials, mask, responses, proportion=1.0):
    """Substitute `responses` on a random `proportion` of the trials in `mask`."""
    is_replaced = np.asarray(mask) & (np.random.default_rng(5).random(len(trials)) < proportion)
    return trials.with_responses(np.where(is_replaced, responses, trials.response))


def select_rows(table, check, **filters):
    matches = pd.DataFrame(table[table["check"] == check])
    for column, value in filters.items():
        matches = matches[matches[column] == value]
    return matches


def get_verdict(table, check):
    return verdicts(table).set_index("check").loc[check, "verdict"]


class UnsampledPosterior(Posterior):
    def get_draws(self, max_draw_count=None):
        return self.bound_model.hierarchy.sample_prior(30, np.random.default_rng(0))


def build_prior_fit(model, trials):
    """Return a fit whose posterior is its prior, which is the truth if every parameter is fixed."""
    return Fit(UnsampledPosterior(BoundModel(model, trials), None))


def is_in_condition(trials, code):
    return trials.table["condition"] == code


def is_late(trials):
    return trials.table["trial"] > 200


def inject_repetition(trials):
    return replace_responses(trials, True, np.roll(trials.response, 1), 0.2)


def inject_shift_after_errors(trials):
    return replace_responses(
        trials, np.roll(trials.response != trials.feedback, 1), np.roll(trials.feedback, 1), 0.3
    )


def inject_base_rate_neglect(trials):
    return replace_responses(trials, True, trials.stimulus ^ (np.arange(len(trials)) % 4 == 0), 0.4)


def inject_block_correlation(trials):
    return replace_responses(trials, trials.stimulus == 0, np.repeat(trials.response[::5], 5), 0.5)


def derive_seed(trials):
    return int(trials.response.sum())


def inject_perseveration(trials):
    return replace(Q_MODEL, stickiness=0.7).simulate(REVERSAL_DESIGN, seed=derive_seed(trials))


def slow_down_learning(trials):
    return replace(Q_MODEL, learning_rate=0.15).simulate(REVERSAL_DESIGN, seed=derive_seed(trials))


def slow_down_adaptation(trials):
    return replace(TWO_CHOICE_MODEL, theta=0.04).simulate(SWITCH_DESIGN, seed=derive_seed(trials))


Q_MODEL = bm.QLearning(learning_rate=0.4, inverse_temperature=5.0)
REVERSAL_DESIGN = bm.designs.rewarded(8, 300, [0.8, 0.2, 0.2], reversals=9)
SWITCH_DESIGN = make_phased_design(*[(0.2, 1), (0.8, 1)] * 4, trial_count=50)
SWITCH_DESIGN = SWITCH_DESIGN.assign(condition=SWITCH_DESIGN.table["condition"] % 2)
STATIONARY_DESIGN = make_phased_design((0.7, 1))
THREE_RATE_DESIGN = make_phased_design((0.25, 1), (0.5, 1), (0.75, 1))
RECOGNITION_MODEL = bm.Recognition(theta=0.2, bias=0, eta=0.3, start="uniform")
CONCEPT_DESIGN = bm.designs.concepts(CONCEPTS, 8, 300)
VIOLATIONS = {
    "asymptotes": (
        TWO_CHOICE_MODEL,
        STATIONARY_DESIGN,
        lambda trials: replace_responses(trials, True, 1, 0.1),
    ),
    "confusions": (
        RECOGNITION_MODEL,
        bm.designs.bernoulli(8, 300, [1 / 3] * 3),
        lambda trials: replace_responses(trials, trials.stimulus == 0, 2, 0.2),
    ),
    "iso_sensitivity": (
        TWO_CHOICE_MODEL,
        THREE_RATE_DESIGN,
        lambda trials: replace_responses(trials, is_in_condition(trials, 1), trials.stimulus, 0.3),
    ),
    "iso_bias": (
        TWO_CHOICE_MODEL,
        make_phased_design((0.5, 1), (0.5, 1)),
        lambda trials: replace_responses(trials, is_in_condition(trials, 1), 0, 0.2),
    ),
    "bias_slope": (TWO_CHOICE_MODEL, THREE_RATE_DESIGN, inject_base_rate_neglect),
    "sequential": (
        TWO_CHOICE_MODEL,
        STATIONARY_DESIGN,
        lambda trials: replace_responses(trials, True, np.roll(trials.feedback, 3), 0.15),
    ),
    "after_errors": (TWO_CHOICE_MODEL, STATIONARY_DESIGN, inject_shift_after_errors),
    "repetition": (TWO_CHOICE_MODEL, STATIONARY_DESIGN, inject_repetition),
    "learning_curve": (
        TWO_CHOICE_MODEL,
        STATIONARY_DESIGN,
        lambda trials: replace_responses(trials, is_late(trials), trials.stimulus, 0.5),
    ),
    "accuracy_curve": (
        TWO_CHOICE_MODEL,
        THREE_RATE_DESIGN,
        lambda trials: replace_responses(trials, is_in_condition(trials, 2), trials.stimulus, 0.3),
    ),
    "win_stay": (Q_MODEL, REVERSAL_DESIGN, inject_perseveration),
    "reversal": (Q_MODEL, REVERSAL_DESIGN, slow_down_learning),
    "block_switch": (TWO_CHOICE_MODEL, SWITCH_DESIGN, slow_down_adaptation),
    "block_variance": (
        TWO_CHOICE_MODEL,
        bm.designs.repeated_block(8, 300, [1, 1, 2, 1, 2]),
        inject_block_correlation,
    ),
    "uninformative_feedback": (
        TWO_CHOICE_MODEL,
        make_phased_design((0.5, 1), (0.5, 0.5)),
        lambda trials: replace_responses(trials, True, trials.stimulus, 0.2),
    ),
    "reversed_feedback": (
        TWO_CHOICE_MODEL,
        make_phased_design((0.5, 1), (0.5, 0)),
        lambda trials: replace_responses(trials, is_in_condition(trials, 1), trials.stimulus, 0.15),
    ),
    "psychometric": (
        CUTOFF_MODEL,
        CONCEPT_DESIGN,
        lambda trials: replace_responses(trials, True, np.arange(len(trials)) % 2, 0.2),
    ),
    "set_shift": (
        CUTOFF_MODEL,
        make_two_set_design(),
        lambda trials: replace_responses(trials, is_late(trials), 1, 0.2),
    ),
    "alpha_prime": (
        CUTOFF_MODEL,
        CONCEPT_DESIGN,
        lambda trials: replace_responses(trials, True, trials.table["x"] < 0, 0.4),
    ),
    "log_odds": (
        RATING_MODEL,
        CONCEPT_DESIGN,
        lambda trials: trials.assign(probability=trials.table["probability"] ** 1.2),
    ),
    "calibration": (
        TWO_CHOICE_MODEL,
        STATIONARY_DESIGN,
        lambda trials: replace_responses(trials, True, np.arange(len(trials)) % 2, 0.2),
    ),
}


def get_verdict_row(table, check):
    return verdicts(table).set_index("check").loc[check]


def simulate_neglect(design, neglecting_count, seed):
    """Simulate learners, of whom the first `neglecting_count` ignore the stimulus probabilities."""
    learners = TWO_CHOICE_MODEL.simulate(design, seed=seed)
    static = bm.StaticChoice(bias=0, eta=0.3).simulate(design, seed=seed)
    return replace_responses(learners, design.subject < neglecting_count, static.response)


def hide_schedule(trials):
    """Read reward trials as a laboratory records them, without the rewards of other responses."""
    columns = ["subject", "trial", "response", "reward", "correct_response"]
    return bm.read_trials(trials.table[columns])


def add_habit(trials, seed):
    """Make 40% of the responses repeat the previous one, whatever the feedback was."""
    is_repeated = np.random.default_rng([seed, 1]).random(len(trials)) < 0.4
    sources = np.maximum.accumulate(np.where(is_repeated, 0, np.arange(len(trials))))
    return trials.with_responses(trials.response[sources])
