"""The built-in models, by the names that saved fits and the commands use."""

from bayes_models.models.base import Model
from bayes_models.models.concepts.cutoff import CutoffObserver
from bayes_models.models.concepts.judgement import ProbabilityJudgement
from bayes_models.models.concepts.kernel_learner import KernelLearner
from bayes_models.models.linear.contingent import ResponseContingent
from bayes_models.models.linear.recognition import Discrimination, PartialReinforcement, Recognition
from bayes_models.models.linear.two_choice import PartialGeneralization, TwoChoice
from bayes_models.models.reward.q_learning import QLearning
from bayes_models.models.reward.reward_penalty import RewardPenalty
from bayes_models.models.rivals.criterion import CriterionLearning
from bayes_models.models.rivals.drift import Drift
from bayes_models.models.rivals.exemplar import Exemplar
from bayes_models.models.rivals.history import HistoryRegression
from bayes_models.models.rivals.hybrid import Hybrid
from bayes_models.models.rivals.learned_prior import LearnedPrior
from bayes_models.models.rivals.static import StaticChoice

_REGISTERED_CLASSES: list[type[Model]] = [
    TwoChoice,
    ResponseContingent,
    PartialGeneralization,
    Recognition,
    PartialReinforcement,
    Discrimination,
    CutoffObserver,
    ProbabilityJudgement,
    KernelLearner,
    StaticChoice,
    CriterionLearning,
    LearnedPrior,
    HistoryRegression,
    Drift,
    Hybrid,
    RewardPenalty,
    QLearning,
    Exemplar,
]
MODEL_CLASSES = {model_class.__name__: model_class for model_class in _REGISTERED_CLASSES}
