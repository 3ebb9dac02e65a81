"""The names, signatures and table columns of version 0.1.0 remain. Additions are allowed."""

import inspect

import pytest
from released.interface import (
    DEEP_IMPORTS,
    REQUIRED,
    compute_fit_columns,
    compute_study_columns,
    describe_signature,
    resolve_name,
)
from released.recording import read_json

import bayes_models as bm

SIGNATURES = read_json("signatures.json")
NAMES = read_json("names.json")
# Deliberate changes of a default, each with an upgrade step in CHANGELOG.md.
CHANGED_DEFAULTS = {("designs.bernoulli", "p"): "0.5"}


def list_positional_names(signature):
    return [name for name, (kind, _) in signature.items() if kind.startswith("POSITIONAL")]


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature_accepts_every_released_call(name):
    expected = SIGNATURES[name]
    actual = describe_signature(resolve_name(name))
    expected_positional = list_positional_names(expected)
    assert list_positional_names(actual)[: len(expected_positional)] == expected_positional
    for parameter, (kind, default) in expected.items():
        if kind.startswith("VAR_"):
            assert kind in [actual_kind for actual_kind, _ in actual.values()]
            continue
        actual_kind, actual_default = actual[parameter]
        assert actual_kind in (kind, "POSITIONAL_OR_KEYWORD"), parameter
        if default != REQUIRED:
            assert actual_default == CHANGED_DEFAULTS.get((name, parameter), default), parameter
    for parameter in actual.keys() - expected.keys():
        kind, default = actual[parameter]
        assert kind.startswith("VAR_") or default != REQUIRED, f"{parameter} has no default"


@pytest.mark.parametrize(("key", "module"), [("package", bm), ("theory", bm.theory)])
def test_exported_names_remain(key, module):
    assert [name for name in NAMES[key] if not hasattr(module, name)] == []


@pytest.mark.parametrize("name", [name for name in NAMES if name.startswith("theory.")])
def test_result_fields_remain(name):
    assert set(NAMES[name]) <= set(inspect.signature(resolve_name(name)).parameters)


@pytest.mark.parametrize("name", DEEP_IMPORTS)
def test_documented_deep_import_resolves(name):
    assert callable(resolve_name(name))


def assert_columns_remain(actual, file_name):
    for table_name, expected in read_json(file_name).items():
        assert set(expected) <= set(actual[table_name]), table_name


def test_columns_of_fit_tables_remain(tmp_path):
    assert_columns_remain(compute_fit_columns(tmp_path), "fit_columns.json")


def test_columns_of_study_tables_remain():
    assert_columns_remain(compute_study_columns(), "study_columns.json")
