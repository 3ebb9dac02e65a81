"""Detect the statistics that a fit reproduces for any data.

Fitting sets the score, the gradient of the log-likelihood, to about zero. So a statistic that is
nearly a linear function of the score is matched by construction, and tests nothing.
"""

from typing import TYPE_CHECKING

import numpy as np

from bayes_models.common.types import Array
from bayes_models.evaluation import identification
from bayes_models.evaluation.checks import replication

if TYPE_CHECKING:
    from bayes_models.evaluation.checks.context import Mask
    from bayes_models.evaluation.checks.subject import SubjectContext

_MIN_REPLICATES = 150
# The proportion of a statistic's variance that the score must explain.
_MIN_R_SQUARED = 0.8


class ScoreRegression:
    """A ridge regression on the score, over one-step replicates at a subject's median effects."""

    def __init__(self, subject: SubjectContext) -> None:
        bound_model = subject.context.bound_model
        median_effects = subject.median_effects
        observed = replication.get_observed_batch(subject)
        probabilities = bound_model.compute_probabilities(median_effects[None], subject.index)
        # Seeded by subject, so that a row's status does not depend on the check's `seed`.
        rng = np.random.default_rng(subject.index)
        replicate_count = _MIN_REPLICATES + 2 * len(median_effects)
        responses = replication.sample_choices(
            probabilities, replicate_count, observed.responses, rng
        )
        self.batch = observed._replace(responses=responses)
        perturbed_effects = identification.perturb_effects(bound_model, median_effects)
        chunks = bound_model.split_draws(perturbed_effects, subject.index, subject.response_count)
        gradients = identification.compute_finite_differences(
            np.concatenate(
                [bound_model.compute_log_probabilities(chunk, subject.index) for chunk in chunks]
            )
        )
        scores = np.sum(
            [
                (responses == code) @ gradients[..., code].T
                for code in range(subject.response_count)
            ],
            axis=0,
        )
        self.basis, singular_values, _ = np.linalg.svd(scores - scores.mean(0), full_matrices=False)
        # The gradients are per prior standard deviation, so the prior's information is 1.
        self.shrinkage = singular_values**2 / (singular_values**2 + replicate_count)

    def explains(self, values: Array) -> Mask:
        """Return whether the score explains each column of `values`, computed from `batch`."""
        is_defined = np.isfinite(values).all(0)
        values = np.where(is_defined, values, 0.0)
        values -= values.mean(0)
        residuals = values - self.basis * self.shrinkage @ (self.basis.T @ values)
        residual_variance = (residuals**2).sum(0) / (len(values) - 1 - self.shrinkage.sum())
        return residual_variance < (1 - _MIN_R_SQUARED) * values.var(0, ddof=1) - 1e-20
