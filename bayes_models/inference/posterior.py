"""A bound model with its posterior draws."""

import json
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from bayes_models.common.types import Array
from bayes_models.inference import diagnostics
from bayes_models.specification import posterior_dataset
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.hierarchy import NOVICE, Draws
from bayes_models.specification.model_spec import ModelSpec
from bayes_models.trials import Trials


class Posterior:
    def __init__(self, bound_model: BoundModel, idata: xr.DataTree) -> None:
        self.bound_model = bound_model
        self.idata = idata

    @property
    def model(self) -> ModelSpec:
        """The model, with the defaults that the fit resolved."""
        return self.bound_model.model

    @property
    def trials(self) -> Trials:
        return self.bound_model.trials

    @property
    def settings(self) -> dict[str, Any]:
        """The seed, the sampler's settings, and the libraries' versions."""
        return json.loads(self.idata.attrs["settings"])

    def get_reported_variables(self) -> xr.Dataset:
        """Return the variables of the summary, by chain and draw."""
        dataset = posterior_dataset.drop_flat_variables(self.idata["posterior"].to_dataset())
        if self.bound_model.hierarchy.has_group:
            return dataset
        # Older unpooled fits hold group means that ignore the variation between subjects.
        return dataset[[name for name, value in dataset.items() if "subject" in value.dims]]

    @cached_property
    def statistics(self) -> xr.Dataset:
        """R-hat and ESS of every reported parameter."""
        return diagnostics.compute_variable_statistics(self.get_reported_variables())

    @property
    def diagnostics(self) -> diagnostics.Diagnostics:
        divergences = int(self.idata["sample_stats"]["diverging"].sum())
        return diagnostics.Diagnostics.from_statistics(self.statistics, divergences, self.settings)

    def get_draws(self, max_draw_count: int | None = None) -> Draws:
        """Return the flat variables with concatenated chains, evenly thinned to the maximum."""
        draws = {}
        shapes = self.bound_model.hierarchy.shapes
        if NOVICE in self.idata["posterior"] and self.bound_model.hierarchy.has_start_mixture:
            shapes[NOVICE] = (len(self.trials.subjects),)
        for name, shape in shapes.items():
            values = self.idata["posterior"][name].to_numpy().reshape(-1, *shape)
            if max_draw_count is not None and max_draw_count < len(values):
                values = values[np.linspace(0, len(values) - 1, max_draw_count, dtype=int)]
            draws[name] = values
        return draws

    def compute_effects(self, max_draw_count: int | None = None) -> list[Array]:
        """Return each subject's (draw, effect); a row is the same draw for all subjects."""
        draws = self.get_draws(max_draw_count)
        return [
            self.bound_model.hierarchy.compute_subject_effects(draws, subject)
            for subject in self.bound_model.subjects
        ]
