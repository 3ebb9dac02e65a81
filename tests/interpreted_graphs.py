"""Run graphs in plain Python, since compiling a scan with its gradient takes over a minute."""

import pytensor


def interpreted(inputs, outputs):
    # With a C++ compiler at hand, even FAST_COMPILE would compile the body of a scan.
    with pytensor.config.change_flags(cxx=""):
        return pytensor.function(inputs, outputs, mode="FAST_COMPILE", on_unused_input="ignore")
