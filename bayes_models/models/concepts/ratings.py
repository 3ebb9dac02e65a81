"""The likelihood of a stated probability whose logit is normal and which was then rounded."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray

from bayes_models.compiler.step_graph import Tensors
from bayes_models.compiler.tensor_math import Tensor, log_normal_mass, mix_lapses
from bayes_models.specification.likelihood_inputs import StepInputs, select_lapse_table
from bayes_models.specification.parameters import ArrayNamespace, Values
from bayes_models.trials import Trials

# Stands for an infinite logit, which would make gradients NaN.
_MAX_LOGIT = 1e3


class RoundedLogitNormal(NamedTuple):
    mean: Tensor
    sd: Tensor
    lapse: Tensor | None
    resolution: float  # 0 if answers are exact
    margin: float  # how near to 0 or 1 an answer must be to become it

    def compute_log_likelihood(self, outcome: Tensor) -> Tensor:
        answer = pt.where(outcome < 0, 0.5, outcome)
        half_step = pt.where(
            (answer > 0) & (answer < 1), np.float64(self.resolution / 2), np.float64(self.margin)
        )
        bounds = [pt.clip(answer + side * half_step, 0.0, 1.0) for side in (-1, 1)]
        lower, upper = (
            pt.clip(pt.log(bound / (1 - bound)), -_MAX_LOGIT, _MAX_LOGIT) for bound in bounds
        )
        # Reflect into the lower tail, to avoid cancellation in the difference of two probabilities.
        precision = 1 / self.sd
        center = -abs((lower + upper) / 2 - self.mean) * precision
        half_width = (upper - lower) / 2 * precision
        log_likelihood = log_normal_mass(center - half_width, center + half_width)
        guess_probability = bounds[1] - bounds[0]
        if not self.resolution:
            # An exact answer has a density in its logit.
            log_density = pt.log(precision / math.sqrt(2 * math.pi)) - center**2 / 2
            log_likelihood = pt.where(half_step > 0, log_likelihood, log_density)
            guess_probability = pt.where(half_step > 0, guess_probability, answer * (1 - answer))
        if self.lapse is None:
            return log_likelihood
        return mix_lapses(log_likelihood, self.lapse, guess_probability)

    def sample_outcome(self, noise: Tensor) -> Tensor:
        answer = pt.sigmoid(self.mean + self.sd * noise[1])
        if self.lapse is not None:
            # Given a lapse, noise / lapse is itself uniform.
            answer = pt.where(noise[0] < self.lapse, noise[0] / self.lapse, answer)
        if self.resolution:
            return pt.clip(pt.round(answer / self.resolution) * self.resolution, 0.0, 1.0)
        return pt.where(answer < self.margin, 0.0, pt.where(answer > 1 - self.margin, 1.0, answer))


@dataclass(frozen=True, eq=False, kw_only=True)
class RatingStep(StepInputs):
    trial_data: Mapping[str, NDArray]  # "log_ratio" and "prior_log_odds"
    answers: NDArray  # probabilities; -1 if missed
    full_scale: float  # what a probability of 1 is in the table of trials
    resolution: float
    margin: float
    has_lapses: bool

    observed_name = "probability"
    noise_count = 2

    def get_trial_array(self, name: str) -> NDArray:
        return self.trial_data[name]

    def get_outcome(self, trials: Trials) -> NDArray:
        return self.answers

    def with_outcome(self, trials: Trials, outcome: NDArray) -> Trials:
        return trials.assign(probability=np.where(outcome < 0, np.nan, outcome * self.full_scale))

    def compute_tables(self, values: Values, xp: ArrayNamespace) -> Tensors:
        tables = {
            name: values[name]
            for name in ("lambda_", "prior_weight", "mu", "sigma")
            if name in values
        }
        return tables | select_lapse_table(values, self.has_lapses)

    def predict_outcome(
        self, state: Tensors, trial: Tensors, tables: Tensors
    ) -> RoundedLogitNormal:
        prior_weight = tables.get("prior_weight", tables["lambda_"])
        mean = (
            tables["lambda_"] * trial["log_ratio"]
            + prior_weight * trial["prior_log_odds"]
            + tables["mu"]
        )
        return RoundedLogitNormal(
            mean, tables["sigma"], tables.get("lapse"), self.resolution, self.margin
        )
