"""Each model in a sentence and in equations. The equations are LaTeX, and hold no user's text."""

import inspect
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from bayes_models.models.registry import MODEL_CLASSES
from bayes_models.specification.bound_model import BoundModel

_BLR = "Bush, Luce & Rose, 1964"
_TABLE_CHOICE = r"P(a_n = j) = p_n(j \mid k_n)"
_TABLE_SYMBOLS = "p(j | i) is the learned probability of response j to stimulus i."


class ModelDescription(NamedTuple):
    sentence: str
    equations: list[str]
    symbols: str  # explains the symbols that are not parameters
    source: str  # a citation, or "" for a user's model
    is_from_papers: bool = False


class _Context(NamedTuple):
    model: Any
    parameters: Collection[str]
    responses: tuple[Any, ...]
    has_stimuli: bool


def describe_model(bound_model: BoundModel) -> ModelDescription:
    """Describe a shipped model as its options make it, and any other from its docstring."""
    model = bound_model.model
    trials = bound_model.trials
    has_stimuli = len(trials.stimuli) > 1 or bool(getattr(model, "coordinates", None))
    context = _Context(model, bound_model.hierarchy.parameters, trials.responses, has_stimuli)
    is_shipped = type(model) in MODEL_CLASSES.values()
    description = (_DESCRIBERS[type(model).__name__] if is_shipped else _describe_custom)(context)
    if model.has_lapses:
        lapse_sentence = "On a proportion of trials, the lapse rate, the response is a guess."
        return description._replace(symbols=f"{description.symbols} {lapse_sentence}")
    return description


def _describe_custom(context: _Context) -> ModelDescription:
    model_class = type(context.model)
    # A dataclass without a docstring gets its signature as one.
    docstring = vars(model_class).get("__doc__") or ""
    has_docstring = docstring and not docstring.startswith(f"{model_class.__name__}(")
    summary = inspect.cleandoc(docstring).partition("\n\n")[0] if has_docstring else ""
    names = ", ".join(name for name in context.parameters if name != "lapse")
    return ModelDescription(
        " ".join(summary.split()) or f"{model_class.__name__} is a user-defined model.",
        [r"P(a_n = j) = f_j(s_n, k_n)", r"s_{n+1} = g(s_n, k_n, a_n, h_n, r_n)"],
        f"Its author defines the state s, the choice rule f and the update g, with {names}.",
        "",
    )


def _format_similarity(context: _Context) -> list[str]:
    """Return the equation of η, unless it is a free table."""
    similarity = getattr(context.model, "similarity", None)
    if "width" in context.parameters:
        if similarity == "gaussian":
            return [r"\eta(i, k) = \exp(-d(i, k)^2 / (2 \, \text{width}^2))"]
        return [r"\eta(i, k) = \exp(-d(i, k) / \text{width})"]
    is_constant = similarity in (None, "constant") or type(context.model).__name__ == "TwoChoice"
    if context.has_stimuli and is_constant and similarity != "free" and "eta" in context.parameters:
        return [r"\eta(i, k) = 1 \text{ if } i = k, \text{ and otherwise } \eta"]
    return []


def _format_update(rate: str, target: str = r"[j = h_n]") -> str:
    return rf"p_{{n+1}}(j \mid i) = p_n(j \mid i) + {rate} \, ({target} - p_n(j \mid i))"


def _describe_operator(context: _Context, section: str) -> ModelDescription:
    return ModelDescription(
        "After each trial, the probability of the response that the feedback names rises for the "
        "stimulus shown, and less for other stimuli, according to their similarity.",
        [
            _TABLE_CHOICE,
            _format_update(r"\theta_{h_n} \, \eta(i, k_n)"),
            *_format_similarity(context),
        ],
        _TABLE_SYMBOLS,
        f"{_BLR}, {section}",
        is_from_papers=True,
    )


def _describe_contingent(context: _Context) -> ModelDescription:
    rate = r"w_i = \theta_{k_n, a_n} \text{ if } i = k_n, \text{ and otherwise } \phi_{k_n, a_n}"
    return _describe_operator(context, "section 3")._replace(
        sentence="After each trial, the probability of the response that the feedback names "
        "rises, at a rate that depends on whether the subject was right.",
        equations=[_TABLE_CHOICE, _format_update("w_i"), rate],
    )


def _describe_partial_generalization(context: _Context) -> ModelDescription:
    return _describe_operator(context, "section 4")._replace(
        sentence="After each trial, the probability of the response that the feedback names moves "
        "toward 1 for the stimulus shown, and toward λ for the other stimulus.",
        equations=[
            _TABLE_CHOICE,
            _format_update(r"\theta_{h_n} \, \eta(i, k_n)", "T_i").replace("(j ", "(h_n "),
            r"T_i = 1 \text{ if } i = k_n, \text{ and otherwise } \lambda",
        ],
    )


def _describe_cutoff(context: _Context) -> ModelDescription:
    distribution = "normal" if context.model.rule == "probit" else "logistic"
    return ModelDescription(
        "The subject does not learn, and gives the first response if the evidence for it, with "
        "noise, exceeds a cutoff.",
        [r"P(\text{first response}) = F((L_n - \text{cutoff}) / \text{noise})"],
        f"L is the stimulus's log-likelihood ratio, and F the {distribution} distribution "
        "function." + " L is measured along an estimated axis." * (context.model.axis == "free"),
        "de Leeuw, 1968, section 8",
        is_from_papers=True,
    )


def _describe_judgement(context: _Context) -> ModelDescription:
    weight = "w" if "prior_weight" in context.parameters else r"\lambda"
    return ModelDescription(
        "The log odds of a stated probability are a linear function of the evidence, with noise.",
        [rf"\ln(y_n / (1 - y_n)) \sim \text{{Normal}}(\lambda L_n + {weight} O_n + \mu, \sigma)"],
        "y is the stated probability, L the stimulus's log-likelihood ratio, and O the prior log "
        "odds." + " w is prior_weight." * (weight == "w"),
        "de Leeuw, 1968, section 9",
        is_from_papers=True,
    )


def _describe_sum(
    context: _Context,
    sentence: str,
    source: str,
    terms: str = "",
    updates: Collection[str] = (),
    symbols: str = "",
    percept_factor: str = "",
) -> ModelDescription:
    """Describe a model whose decision variable is the bias, the percept and further `terms`."""
    if "weights" in context.parameters:
        percept = "the weighted sum of the stimulus's centered coordinates"
    elif "means" in context.parameters:
        percept = "the stimulus's position on the decision axis"
    else:
        percept = "the log similarity of the stimulus to the stimuli that call for a response"
    if len(context.responses) > 2:
        choice = r"P(a_n = j) \propto \exp(z_n(j))"
        coding = (
            "Each response j has its own decision variable z(j), in which a response or feedback "
            "counts as 1 if it is j, and otherwise as 0."
        )
    else:
        choice = r"P(a_n = {+1}) = " + (
            r"\Phi(z_n)" if context.model.is_probit else r"1 / (1 + \exp({-z_n}))"
        )
        coding = (
            f"z is the decision variable. A response or feedback counts as +1 if it is "
            f"“{context.responses[1]}”, and as −1 if it is “{context.responses[0]}”."
        )
    stimulus_term = f" + {percept_factor} s(k_n)" * context.has_stimuli
    percept_sentence = f"s is {percept}." * context.has_stimuli
    return ModelDescription(
        sentence,
        [choice, rf"z_n = \text{{bias}}{stimulus_term}{terms}", *updates],
        " ".join(filter(None, [coding, percept_sentence, symbols])),
        source,
    )


def _describe_static(context: _Context) -> ModelDescription:
    sentence = "The subject does not learn: earlier trials have no effect on a response."
    return _describe_sum(context, sentence, "Luce, 1959; Tanner & Swets, 1954")


def _describe_criterion(context: _Context) -> ModelDescription:
    traces = {"step": ("u", "rewarded"), "error_step": ("v", "not rewarded")}
    traces = {name: trace for name, trace in traces.items() if name in context.parameters}
    outcomes = {"reward": "rewarded responses", "errors": "errors"}
    return _describe_sum(
        context,
        f"The criterion shifts after {outcomes.get(context.model.learns_from, 'every response')}, "
        "alike for all stimuli, and then decays back.",
        "Dorfman & Biderman, 1971; Stüttgen et al., 2013",
        "".join(rf" + \text{{{name}}} \cdot {trace[0]}_n" for name, trace in traces.items()),
        [
            rf"{symbol}_{{n+1}} = \text{{leak}} \cdot {symbol}_n + a_n \, [\text{{{outcome}}}]"
            for symbol, outcome in traces.values()
        ],
    )


def _describe_learned_prior(context: _Context) -> ModelDescription:
    is_binary = len(context.responses) == 2
    log_prior = r"\ln(\pi_n({+1}) / \pi_n({-1}))" if is_binary else r"\ln \pi_n(j)"
    return _describe_sum(
        context,
        "The subject tracks how often each response has recently been correct, and favors the "
        "more frequent ones.",
        "Norton et al., 2019",
        rf" + \text{{prior_weight}} \cdot {log_prior}",
        [r"\pi_{n+1}(j) = \pi_n(j) + \text{rate} \cdot ([j = h_n] - \pi_n(j))"],
        "π is the estimated frequency of each feedback.",
    )


def _describe_history(context: _Context) -> ModelDescription:
    has_feedback = "feedback_weight" in context.parameters
    summand = "(u_l a_{n-l} + v_l h_{n-l})" if has_feedback else "u_l a_{n-l}"
    lag_count = int(context.model.lags)
    return _describe_sum(
        context,
        f"Each of the last {lag_count} responses{' and feedbacks' * has_feedback} has its own "
        "effect on the present response.",
        "Fründ, Wichmann & Macke, 2014",
        rf" + \sum_{{l=1}}^{{{lag_count}}} {summand}",
        symbols=f"u is response_weight{', and v is feedback_weight' * has_feedback}.",
    )


def _format_waves(symbol: str, parameter: str, context: _Context) -> list[str]:
    if parameter not in context.parameters:
        return []
    summation = rf"\sum_{{m=1}}^{{{int(context.model.waves)}}}"
    return [rf"{symbol}_n = {summation} \text{{{parameter}}}_m \cos(\pi m t_n) / m"]


def _describe_time(context: _Context) -> str:
    has_bias_drift = "drift" in context.parameters
    sentence = "t runs from 0 to 1 over a subject's trials."
    trend = " D is multiplied by the centered rank of response j." * (len(context.responses) > 2)
    has_drift = has_bias_drift or "sensitivity_drift" in context.parameters
    return sentence * has_drift + trend * has_bias_drift


def _describe_drift(context: _Context) -> ModelDescription:
    bias_waves = _format_waves("D", "drift", context)
    sensitivity_waves = _format_waves("S", "sensitivity_drift", context)
    subjects = {"bias": "bias changes", "sensitivity": "sensitivity changes"}
    return _describe_sum(
        context,
        f"The subject's {subjects.get(context.model.drifting, 'bias and sensitivity change')} "
        "slowly over the experiment, whatever the feedback and the earlier responses were.",
        "Roy et al., 2021",
        " + D_n" * bool(bias_waves),
        [*bias_waves, *sensitivity_waves],
        _describe_time(context),
        r"\exp(S_n) \," * bool(sensitivity_waves),
    )


def _describe_hybrid(context: _Context) -> ModelDescription:
    has_trace = "choice_step" in context.parameters
    waves = _format_waves("D", "drift", context)
    state = r"(2 p_n({+1} \mid k_n) - 1)" if len(context.responses) == 2 else r"p_n(j \mid k_n)"
    return _describe_sum(
        context,
        "The decision adds what has been learned from feedback about similar stimuli to a fixed "
        f"percept{', with a tendency to repeat recent responses' * has_trace}"
        f"{' and a slow drift' * bool(waves)}.",
        f"an extension of {_BLR}",
        rf" + \text{{gain}} \cdot {state}"
        + r" + \text{choice_step} \cdot c_n" * has_trace
        + " + D_n" * bool(waves),
        [
            _format_update(r"\theta \, \eta(i, k_n)"),
            *_format_similarity(context),
            *[r"c_{n+1} = \text{choice_leak} \cdot c_n + a_n"] * has_trace,
            *waves,
        ],
        f"{_TABLE_SYMBOLS} {_describe_time(context)}".strip(),
    )


def _describe_exemplar(context: _Context) -> ModelDescription:
    return ModelDescription(
        "The subject remembers each stimulus with its feedback, and tends to give the response "
        "whose remembered stimuli are most similar to the present one; recent ones count most.",
        [
            r"P(a_n = j) \propto \exp(\text{bias}_j) \, E_n(j)^{\text{determinism}}",
            r"E_n(j) = \text{background} + \sum_{u=1}^{n-1} \text{decay}^{n-1-u} \, "
            r"\eta(k_n, k_u) \, [j = h_u]",
            *_format_similarity(context),
        ],
        "E is the evidence for a response.",
        "Nosofsky, 1986",
    )


def _describe_q_learning(context: _Context) -> ModelDescription:
    stickiness = r" + \text{stickiness} \cdot [j = a_{n-1}]" * (context.model.stickiness != 0)
    shown, updated = ("k_n, ", "i, ") if context.has_stimuli else ("", "")
    rate = r"\alpha" + r" \, \eta(i, k_n)" * context.has_stimuli
    has_two_rates = "negative_learning_rate" in context.parameters
    return ModelDescription(
        "The value of the chosen response moves toward the reward that it earned, and responses "
        "of higher value are chosen more often.",
        [
            rf"P(a_n = j) \propto \exp(\beta \, Q_n({shown}j){stickiness})",
            rf"Q_{{n+1}}({updated}a_n) = Q_n({updated}a_n) + {rate} \, (r_n - Q_n({updated}a_n))",
            *_format_similarity(context),
        ],
        "Q is the learned value of a response, β is inverse_temperature, and α is learning_rate"
        + ", or negative_learning_rate if the reward is less than expected" * has_two_rates
        + ".",
        "Rescorla & Wagner, 1972",
    )


def _describe_reward_penalty(context: _Context) -> ModelDescription:
    generalization = r" \, \eta(i, k_n)" * context.has_stimuli
    return ModelDescription(
        "A rewarded response becomes more probable, and an unrewarded one less probable.",
        [
            _TABLE_CHOICE,
            r"\text{rewarded: } " + _format_update(rf"\theta_{{+}}{generalization}", "[j = a_n]"),
            r"\text{otherwise: } "
            + _format_update(rf"\theta_{{-}}{generalization}", r"[j \neq a_n] / (m - 1)"),
            *_format_similarity(context),
        ],
        f"{_TABLE_SYMBOLS} There are m responses. θ₊ is theta_plus, and θ₋ is theta_minus.",
        "Bush & Mosteller, 1955",
    )


_DESCRIBERS: dict[str, Callable[[_Context], ModelDescription]] = {
    "TwoChoice": lambda context: _describe_operator(context, "section 1"),
    "ResponseContingent": _describe_contingent,
    "PartialGeneralization": _describe_partial_generalization,
    "Recognition": lambda context: _describe_operator(context, "section 5"),
    "PartialReinforcement": lambda context: _describe_operator(context, "section 6"),
    "Discrimination": lambda context: _describe_operator(context, "section 7"),
    "KernelLearner": lambda context: _describe_operator(
        context, "section 7, extended to continuous stimuli"
    ),
    "CutoffObserver": _describe_cutoff,
    "ProbabilityJudgement": _describe_judgement,
    "StaticChoice": _describe_static,
    "CriterionLearning": _describe_criterion,
    "LearnedPrior": _describe_learned_prior,
    "HistoryRegression": _describe_history,
    "Drift": _describe_drift,
    "Hybrid": _describe_hybrid,
    "Exemplar": _describe_exemplar,
    "QLearning": _describe_q_learning,
    "RewardPenalty": _describe_reward_penalty,
}
