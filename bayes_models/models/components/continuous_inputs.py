"""The parameters and tables of a learner on continuous stimuli."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.compiler.step_graph import Tensors
from bayes_models.models.options import ParameterSpec
from bayes_models.operators.continuous import MAX_PRECISION, ContinuousLikelihood
from bayes_models.operators.continuous_layout import ContinuousConfig
from bayes_models.specification.bound_likelihood import BoundLikelihood
from bayes_models.specification.likelihood_inputs import (
    LikelihoodInputs,
    get_lapse_count,
    select_lapse_table,
)
from bayes_models.specification.parameters import (
    ArrayNamespace,
    Parameter,
    Values,
    build_shared_structure,
    get_static_shape,
)
from bayes_models.trials import Trials
from bayes_models.trials.coordinates import Points

MAX_TRIALS = 20_000


def validate_trial_count(trials: Trials, model_name: str, remedy: str) -> None:
    """The kernel's time is up to quadratic in a subject's trial count."""
    trial_count = np.bincount(trials.subject).max()
    if trial_count > MAX_TRIALS:
        raise InputError(
            f"A subject has {trial_count:,} trials; the limit for {model_name} is "
            f"{MAX_TRIALS:,}. If stimuli repeat, {remedy} is the same model, and fast."
        )


def build_width_parameter(width: ParameterSpec, widths: str, points: Points) -> Parameter:
    is_shared = widths == "shared"
    structure = build_shared_structure(1) if is_shared else None
    unit = points.overall_sd if is_shared else points.sd
    return Parameter("width", width, "log", {"dimension": points.dimensions}, structure, unit=unit)


@dataclass(frozen=True, eq=False, kw_only=True)
class ContinuousInputs(LikelihoodInputs):
    trials: Trials
    is_gaussian: bool
    starts_at_asymptote: bool = False
    has_lapses: bool = False
    is_exemplar: bool = False
    points: NDArray  # (trial, dimension)
    start_table: NDArray  # (subject, response), which `compute_tables` finds as "fixed_start"
    # Returns the rate and the start, which broadcast to (subject, cell, response).
    compute_rate_and_start: Callable[[Values, ArrayNamespace], Tensors]

    def get_subject_data(self, cell: NDArray | None) -> Mapping[str, NDArray]:
        return {"fixed_start": self.start_table[:, None]}

    def compute_tables(self, values: Values, xp: ArrayNamespace) -> Tensors:
        response_count = len(self.trials.responses)
        tables = {
            **self.compute_rate_and_start(values, xp),
            "precision": xp.minimum(1 / values["width"], MAX_PRECISION),
            **select_lapse_table(values, self.has_lapses),
        }
        cell_count = max(get_static_shape(table)[1] for table in tables.values())
        shapes: dict[str, tuple[int, ...]] = {
            "rate": (cell_count, response_count),
            "precision": (cell_count, self.points.shape[1]),
            "start": (1, response_count),
        }
        if self.has_lapses:
            shapes["lapse"] = (cell_count, *get_static_shape(tables["lapse"])[2:])
        return {
            name: xp.broadcast_to(tables[name], (get_static_shape(tables[name])[0], *shape))
            for name, shape in shapes.items()
        }

    def build_likelihood(self, bound_likelihood: BoundLikelihood) -> ContinuousLikelihood:
        cell_count = bound_likelihood.shapes["rate"][0]
        config = ContinuousConfig(
            response_count=len(self.trials.responses),
            dimension_count=self.points.shape[1],
            is_gaussian=self.is_gaussian,
            starts_at_asymptote=self.starts_at_asymptote,
            lapse_count=get_lapse_count(bound_likelihood.shapes),
            is_exemplar=self.is_exemplar,
        )
        return ContinuousLikelihood(
            bound_likelihood.runs,
            bound_likelihood.parameter_count,
            config=config,
            cell_count=cell_count,
            cell=bound_likelihood.cell % cell_count,
            feedback=self.trials.feedback,
            points=self.points,
        )
