"""A question about the data with its answer."""

from collections.abc import Sequence
from typing import NamedTuple


class Finding(NamedTuple):
    question: str
    answer: str  # short enough for the terminal
    evidence: Sequence[str] = ()
    section: str = ""  # the id of the report's section that has the full results
    is_warning: bool = False
