"""The exception and the warning that the package raises."""


class InputError(ValueError):
    """Data or options that cannot be used. The message names the cause and the remedy."""


class ConvergenceWarning(UserWarning):
    """The sampler's draws cannot be trusted yet. The message says what to do."""


class SlowModelWarning(UserWarning):
    """A step function cannot be compiled, and runs as a plain scan."""
