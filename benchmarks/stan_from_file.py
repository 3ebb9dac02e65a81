"""What a Stan user runs to get from one subject's file to a summary."""

import sys

import numpy as np
import pandas as pd
from cmdstanpy import CmdStanModel

program = CmdStanModel(exe_file=sys.argv[2])
table = pd.read_csv(sys.argv[1])
data = {
    "S": 1,
    "N": len(table),
    "boundaries": [0, len(table)],
    "is_first": 2 - table["stimulus"],
    "is_first_response": 2 - table["response"],
    "from_asymptote": 0,
    "prior_mean": [-3, 0, -0.5],
    "prior_sd": [2.5, 1, 1.5],
    "prior_spread": [1, 0.5, 1],
    "recenter": 0,
    "precision": np.zeros((1, 3)),
    "weighted_mean": np.zeros((1, 3)),
}
print(program.sample(data, chains=4, iter_warmup=400, show_progress=False).summary())
