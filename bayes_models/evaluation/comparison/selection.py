"""Random-effects model selection (Stephan et al. 2009; Rigoux et al. 2014).

Each subject follows one of the models, and the models' frequencies have a flat Dirichlet prior.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, expit, gammainc, gammaincinv, gammaln, logsumexp, softmax, xlogy

from bayes_models.common.types import Array


class ModelFrequencies(NamedTuple):
    frequency: Array
    exceedance: Array  # the protected probability that a model is the most frequent


def estimate_model_frequencies(log_evidence: Array) -> ModelFrequencies:
    """Estimate the frequencies from (subject, model) `log_evidence`, by variational Bayes.

    They are NaN for one subject, who is no sample of a population.
    """
    subject_count, model_count = log_evidence.shape
    if subject_count < 2:
        return ModelFrequencies(np.full(model_count, np.nan), np.full(model_count, np.nan))
    log_evidence = np.maximum(log_evidence - log_evidence.max(1, keepdims=True), -1e6)
    concentration = np.ones(model_count)
    for _ in range(10_000):
        responsibility = softmax(log_evidence + digamma(concentration), axis=1)
        previous_concentration = concentration
        concentration = 1 + responsibility.sum(0)
        if abs(concentration - previous_concentration).max() < 1e-10:
            break
    # At the fixed point the terms in E[ln frequency] cancel.
    elbo = (responsibility * log_evidence - xlogy(responsibility, responsibility)).sum()
    elbo += gammaln(concentration).sum() - gammaln(concentration.sum()) + gammaln(model_count)
    # The null hypothesis is that all models are equally frequent.
    null_probability = expit((logsumexp(log_evidence, axis=1) - np.log(model_count)).sum() - elbo)
    # A Dirichlet vector is a normalized vector of independent gamma variables.
    quantiles = gammaincinv(concentration[:, None], (np.arange(4000) + 0.5) / 4000)
    is_same_model = np.eye(model_count, dtype=bool)[..., None]
    cdf = np.where(is_same_model, 1.0, gammainc(concentration[:, None], quantiles[:, None]))
    exceedance = cdf.prod(1).mean(1)
    return ModelFrequencies(
        concentration / concentration.sum(),
        (1 - null_probability) * exceedance / exceedance.sum() + null_probability / model_count,
    )
