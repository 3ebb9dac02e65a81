"""Parameters, priors, formulas, the hierarchy, and a model bound to trials."""
