"""From a model's step function to native kernels: the log-likelihood, its gradient, and replay."""
