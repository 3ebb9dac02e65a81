"""Tables to a validated, immutable `Trials`, and designs that generate them."""

from bayes_models.trials import designs
from bayes_models.trials.export import write_csv
from bayes_models.trials.labels import Label, find_label
from bayes_models.trials.reader import read_trials
from bayes_models.trials.storage import from_dataset, to_dataset
from bayes_models.trials.table import ABSENT, Codes, Trials, from_codes

__all__ = [
    "ABSENT",
    "Codes",
    "Label",
    "Trials",
    "designs",
    "find_label",
    "from_codes",
    "from_dataset",
    "read_trials",
    "to_dataset",
    "write_csv",
]
