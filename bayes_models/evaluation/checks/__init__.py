"""Predictive checks: test statistics computed on the observed and on replicated responses."""

from bayes_models.evaluation.checks.runner import DRAWS, check, check_prior
from bayes_models.evaluation.checks.verdict import list_skipped_checks, verdicts

__all__ = ["DRAWS", "check", "check_prior", "list_skipped_checks", "verdicts"]
