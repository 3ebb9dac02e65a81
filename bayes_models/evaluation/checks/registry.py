"""The registry of checks by name, in reporting order."""

from bayes_models.evaluation.checks import (
    adaptation,
    blocks,
    feedback,
    probabilities,
    psychometric,
    rates,
    roc,
    sequential,
)

CHECKS = {
    check.name: check
    for check in (
        rates.ASYMPTOTES,
        rates.CONFUSIONS,
        roc.ISO_SENSITIVITY,
        roc.ISO_BIAS,
        roc.BIAS_SLOPE,
        sequential.SEQUENTIAL,
        sequential.AFTER_ERRORS,
        sequential.REPETITION,
        adaptation.WIN_STAY,
        rates.LEARNING_CURVE,
        rates.ACCURACY_CURVE,
        adaptation.REVERSAL,
        adaptation.BLOCK_SWITCH,
        blocks.BLOCK_VARIANCE,
        feedback.UNINFORMATIVE,
        feedback.REVERSED,
        psychometric.PSYCHOMETRIC,
        psychometric.SET_SHIFT,
        psychometric.ALPHA_PRIME,
        probabilities.LOG_ODDS,
        probabilities.CALIBRATION,
    )
}
