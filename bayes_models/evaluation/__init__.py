"""Summaries, predictive checks, comparison and recovery, each as a plain table."""
