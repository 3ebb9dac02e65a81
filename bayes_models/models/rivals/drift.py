"""A criterion or a sensitivity that drifts."""

from dataclasses import dataclass

from bayes_models.common.errors import InputError
from bayes_models.common.validation import validate_integer
from bayes_models.models.components import drift_terms
from bayes_models.models.components.terms import StaticTerm, Term
from bayes_models.models.docstrings import inherit_option_docs
from bayes_models.models.options import ParameterSpec, declare_option, declare_parameter
from bayes_models.models.rivals.static import PerceptualModel
from bayes_models.trials import Trials


@inherit_option_docs
@dataclass(frozen=True, kw_only=True, repr=False)
class Drift(PerceptualModel):
    """An observer whose bias, sensitivity or both change slowly, regardless of feedback.

    Each change is a curve over a subject's trials: the first cosine components of a random walk.
    One curve is added to the bias; with more than two responses it adds a linear trend over their
    order. The exponential of another multiplies the perceptual term. Both curves have mean 0, so
    the other parameters describe the average trial. `Fit.compute_regressors` gives each trial's
    ``bias`` and its factor of ``sensitivity``.

    Parameters
    ----------
    drifting : {"bias", "sensitivity", "both"}, default "bias"
        What changes over trials.
    waves : int, default 8
        The number of cosines in each curve, from 1 to 50. The k-th has k half-periods.
    drift : str, float or mapping, default "1"
        The weight of each cosine in the bias. The k-th has amplitude 1/k, so slow changes are more
        probable.
    sensitivity_drift : str, float or mapping, default "1"
        The weight of each cosine in the logarithm of the sensitivity. The first is negative if the
        sensitivity grows.

    References
    ----------
    Roy et al. (2021).

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.datasets.load("two_choice")
    >>> model = bm.Drift(drifting="both", waves=4)
    >>> model.priors_for(trials)["parameter"].unique().tolist()
    ['eta', 'sensitivity_drift', 'bias', 'drift']
    """

    drifting: str = declare_option("bias", "sensitivity", "both")
    waves: int = 8
    drift: ParameterSpec = declare_parameter()
    sensitivity_drift: ParameterSpec = declare_parameter()

    def build_perceptual_term(self, trials: Trials) -> StaticTerm | None:
        term = super().build_perceptual_term(trials)
        if self.drifting == "bias":
            return term
        if term is None or (len(trials.stimuli) == 1 and not self.coordinates):
            raise InputError(
                f"drifting={self.drifting!r} needs two or more stimuli, and these trials have one. "
                "Use drifting='bias', or name the stimulus column with read_trials(..., stimulus=)."
            )
        return drift_terms.add_sensitivity_drift(term, self.sensitivity_drift, self.waves, trials)

    def build_terms(self, trials: Trials) -> list[Term]:
        validate_integer("waves", self.waves, 1, drift_terms.MAX_WAVE_COUNT)
        terms = super().build_terms(trials)
        if self.drifting != "sensitivity":
            terms.append(drift_terms.build_bias_drift(self.drift, self.waves, trials))
        return terms
