"""Closed forms and classical estimators, on plain numbers and on posterior draws.

"BLR 34" is equation 34 of Bush, Luce & Rose (1964); "dL 7.1" is equation 1 in section 7 of de
Leeuw (1968). Shapes such as [..., stimulus, response] name the last axes of an array, or the
dimensions of a DataArray; any others are batch axes and broadcast.
"""

from bayes_models.theory.bernoulli import (
    asymptote,
    autocorrelation,
    convergence_rate,
    half_life,
    lag_effect,
    learning_curve,
    proportion_variance,
    sequence_frequency,
    state_after,
    stationary_covariance,
    stationary_variance,
)
from bayes_models.theory.concepts import Concepts
from bayes_models.theory.contingent import ApproximateAsymptote, approximate_contingent_asymptote
from bayes_models.theory.estimators import MomentEstimates, moment_estimates, moment_standard_errors
from bayes_models.theory.judgement import JudgementMoments, sllr_moments
from bayes_models.theory.kernel import (
    KernelAsymptote,
    KernelLaw,
    kernel_asymptote,
    kernel_covariance,
    kernel_law,
    kernel_learning_curve,
)
from bayes_models.theory.luce import (
    ChoiceFit,
    ChoiceParameters,
    fit_choice_model,
    invert_choice_model,
)
from bayes_models.theory.operator import (
    Operator,
    discrimination,
    partial_generalization,
    partial_reinforcement,
    recognition,
    two_choice,
)
from bayes_models.theory.psychometric import (
    ordering_correct,
    ordering_similarity,
    psychometric_function,
    psychometric_shift,
)
from bayes_models.theory.roc import (
    bias_index,
    iso_bias_curve,
    iso_sensitivity_curve,
    response_bias,
    sensitivity_index,
)
from bayes_models.theory.schedules import (
    BlockCycle,
    MarkovAsymptote,
    markov_asymptote,
    repeated_block,
)
from bayes_models.theory.separation import (
    ResponseClasses,
    alpha_prime,
    equal_spread_cutoffs,
    observed_alpha_prime,
)

__all__ = [
    "ApproximateAsymptote",
    "BlockCycle",
    "ChoiceFit",
    "ChoiceParameters",
    "Concepts",
    "JudgementMoments",
    "KernelAsymptote",
    "KernelLaw",
    "MarkovAsymptote",
    "MomentEstimates",
    "Operator",
    "ResponseClasses",
    "alpha_prime",
    "approximate_contingent_asymptote",
    "asymptote",
    "autocorrelation",
    "bias_index",
    "convergence_rate",
    "discrimination",
    "equal_spread_cutoffs",
    "fit_choice_model",
    "half_life",
    "invert_choice_model",
    "iso_bias_curve",
    "iso_sensitivity_curve",
    "kernel_asymptote",
    "kernel_covariance",
    "kernel_law",
    "kernel_learning_curve",
    "lag_effect",
    "learning_curve",
    "markov_asymptote",
    "moment_estimates",
    "moment_standard_errors",
    "observed_alpha_prime",
    "ordering_correct",
    "ordering_similarity",
    "partial_generalization",
    "partial_reinforcement",
    "proportion_variance",
    "psychometric_function",
    "psychometric_shift",
    "recognition",
    "repeated_block",
    "response_bias",
    "sensitivity_index",
    "sequence_frequency",
    "sllr_moments",
    "state_after",
    "stationary_covariance",
    "stationary_variance",
    "two_choice",
]
