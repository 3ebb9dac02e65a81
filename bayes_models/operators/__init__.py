"""Hand-written kernels for the operator, where a generated one would be several times slower."""
