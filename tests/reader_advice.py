"""Helpers for the tests of `read_trials`."""

import ast

import pandas as pd


def get_advice(error, condition):
    """Parse the options on the one line of the message whose condition contains `condition`."""
    lines = [line.partition(", pass ") for line in str(error).splitlines()[1:]]
    (keywords,) = [options for text, _, options in lines if condition in text]
    call = ast.parse(f"f({keywords})", mode="eval").body
    return {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}


def get_column(trials, name):
    return [None if pd.isna(value) else value for value in trials.table[name].astype(object)]
