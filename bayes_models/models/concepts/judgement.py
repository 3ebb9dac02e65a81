"""Stated probabilities: section 9 of de Leeuw (1968), with an error term of this package's."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.models.base import Model
from bayes_models.models.components.stimulus_options import resolve_axis_coordinates
from bayes_models.models.concepts.ratings import RatingStep
from bayes_models.models.docstrings import inherit_option_docs
from bayes_models.models.options import ParameterSpec, declare_option, declare_parameter
from bayes_models.specification import concept_axis
from bayes_models.specification.parameters import Parameter
from bayes_models.trials import Trials, coordinates

_COMMON_RESOLUTIONS = (0.25, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.001)


@inherit_option_docs
@dataclass(frozen=True, kw_only=True, repr=False)
class ProbabilityJudgement(Model):
    """Stated probabilities, with logit(answer) ~ Normal(λ L + w · prior log odds + μ, σ).

    The trials need a column ``probability``, the stated probability of concept I, and ``llr``, the
    evidence L for it (or coordinates and concepts). ``prior_log_odds`` is used if there is one. A
    lapse is an answer drawn uniformly from 0 to 1.

    Parameters
    ----------
    lambda_ : str or float, default "1"
        The conservatism λ: 1 is Bayesian, from 0 to 1 conservative, and above 1 extreme.
    mu : str or float, default "1"
        The bias μ. Without a column of prior log odds it includes them: a Bayesian's is logit P.
    sigma : str or float, default "1"
        The noise σ, in log odds.
    prior_weight : str or float, optional
        The weight w of the prior log odds. By default it equals λ.
    resolution : float, optional
        The step that answers were rounded to, as a probability. Each answer counts as its interval,
        so 0 and 1 are the outermost half steps. By default it is inferred from the answers; 0 takes
        them as exact, and only 0 and 1 as intervals.
    percent : bool, optional
        Whether answers are percentages. By default they are if any exceeds 1.
    concepts : Concepts, optional
        The two normal distributions. By default they are estimated from each subject's labeled
        stimuli.
    coordinates : str or sequence of str, optional
        The columns of the stimuli; by default ``trials.coordinates``. A column ``llr`` takes
        precedence over ``x`` and ``y`` unless another option needs them.

    References
    ----------
    De Leeuw (1968), section 9. The error term is this package's.

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.datasets.load("judgements")
    >>> model = bm.ProbabilityJudgement()
    >>> model.priors_for(trials)["parameter"].unique().tolist()
    ['lambda_', 'mu', 'sigma']
    """

    lambda_: ParameterSpec = declare_parameter()
    mu: ParameterSpec = declare_parameter(neutral=0.0)
    sigma: ParameterSpec = declare_parameter()
    prior_weight: ParameterSpec = declare_parameter(None)
    resolution: float | None = None
    percent: bool | None = declare_option(None, True, False)
    concepts: Any = None
    coordinates: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "concepts", concept_axis.serialize_concepts(self.concepts))
        super().__post_init__()
        step = self.resolution
        if step is not None and not (isinstance(step, Real) and 0 <= step <= 0.5):
            raise InputError(f"resolution= must be from 0 to 0.5; got {step!r}.")

    def resolve_defaults(self, trials: Trials) -> Self:
        stated = _read_stated_probabilities(trials)
        percent = bool((stated > 1).any()) if self.percent is None else self.percent
        is_fraction = (stated > 0) & (stated < 1)
        fraction_proportions = np.bincount(trials.subject, is_fraction) / np.bincount(
            trials.subject
        )
        if self.percent is None and percent and fraction_proportions.max() > 0.25:
            raise InputError(
                "'probability' mixes fractions with numbers above 1, such as "
                f"{stated[stated > 1][0]:g}. Put all on one scale, or pass percent=True if all "
                "are percentages."
            )
        answers = stated[~np.isnan(stated)] / (100 if percent else 1)
        matching_resolutions = [
            step
            for step in _COMMON_RESOLUTIONS
            if np.allclose(answers / step, np.round(answers / step), atol=1e-6, rtol=0)
        ]
        inferred_resolution = (
            (matching_resolutions[0] if matching_resolutions else 0.0) if answers.size else 0.01
        )
        coordinate_spec = resolve_axis_coordinates(self.coordinates, self.concepts is None, trials)
        resolution = inferred_resolution if self.resolution is None else self.resolution
        return replace(self, percent=percent, resolution=resolution, coordinates=coordinate_spec)

    def build_parameters(self, trials: Trials) -> list[Parameter]:
        parameters = [
            Parameter("lambda_", self.lambda_, prior="conservatism"),
            Parameter("mu", self.mu),
            Parameter("sigma", self.sigma, "log"),
        ]
        if self.prior_weight is None:
            return parameters
        if "prior_log_odds" not in trials.table:
            raise InputError("prior_weight= needs a column 'prior_log_odds'.")
        return [*parameters, Parameter("prior_weight", self.prior_weight, prior="conservatism")]

    def compute_evidence(self, trials: Trials) -> tuple[Array, Array]:
        """Each trial's log-likelihood ratio and prior log odds."""
        table = trials.table
        if not self.coordinates and "llr" in table:
            log_ratio = coordinates.get_trial_coordinates("llr", trials).values[:, 0]
        else:
            log_ratio = concept_axis.project_on_axis(
                self.concepts, self.coordinates, trials
            ).log_ratio
        if "prior_log_odds" not in table:
            return log_ratio, np.zeros(len(trials))
        return log_ratio, coordinates.get_trial_coordinates("prior_log_odds", trials).values[:, 0]

    def build_likelihood_inputs(self, trials: Trials) -> RatingStep:
        full_scale = 100.0 if self.percent else 1.0
        answers = _read_stated_probabilities(trials) / full_scale
        if (is_outside := (answers < 0) | (answers > 1)).any():
            raise InputError(
                f"{is_outside.sum():,} probabilities lie outside 0 to {full_scale:g}, such as "
                f"{answers[is_outside][0] * full_scale:g}. Leave a missed answer's cell empty."
            )

        log_ratio, prior_log_odds = self.compute_evidence(trials)
        step = float(self.resolution or 0)
        interior_answers = answers[(answers > 0) & (answers < 1)]
        margin = (
            step / 2
            or float(np.minimum(interior_answers, 1 - interior_answers).min(initial=0.01)) / 2
        )
        return RatingStep(
            trial_data={"log_ratio": log_ratio, "prior_log_odds": prior_log_odds},
            answers=np.nan_to_num(answers, nan=-1.0),
            full_scale=full_scale,
            resolution=step,
            margin=margin,
            has_lapses=self.has_lapses,
        )


def _read_stated_probabilities(trials: Trials) -> Array:
    """Return the stated probabilities as numbers; all NaN for a design, which has none."""
    table = trials.table
    if "probability" not in table:
        return np.full(len(trials), np.nan)
    column = table["probability"]
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    numbers = pd.to_numeric(column.astype("str").str.rstrip("% "), errors="coerce")
    if (is_text := numbers.isna() & column.notna()).any():
        raise InputError(f"'probability' holds {column[is_text].iloc[0]!r}, which is not a number.")
    return numbers.to_numpy(float)
