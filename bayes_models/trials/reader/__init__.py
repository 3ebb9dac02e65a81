"""Files and data frames to `Trials`.

Each role gets a reading from the options or the column names, and the reading is tested against
the rest of the table. A contradiction raises `AmbiguityError`, with the options of each reading.
"""

from bayes_models.trials.reader.ambiguity import AmbiguityError
from bayes_models.trials.reader.pipeline import read_trials

__all__ = ["AmbiguityError", "read_trials"]
