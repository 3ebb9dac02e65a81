"""The closed forms against the reference values."""

import json
from pathlib import Path

import pytest
from reference_theory import EVALUATORS, assert_matches

CASES = json.loads((Path(__file__).parents[1] / "reference/values.json").read_text())["cases"]
CLOSED_FORM_CASES = [case for case in CASES if not case["kind"].endswith("trials")]


@pytest.mark.parametrize("case", CLOSED_FORM_CASES, ids=lambda case: case["id"])
def test_closed_form_matches_reference_case(case):
    assert_matches(EVALUATORS[case["kind"]](case["input"]), case)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [(1 + 1e-8, 1), (1e-11, 0), (None, 1), (1, None), (1, "inf"), ([1], [1, 1]), (0, 1e-30)],
)
def test_assert_matches_rejects_a_mismatch(actual, expected):
    with pytest.raises(AssertionError):
        assert_matches({"x": actual}, {"id": "case", "expected": {"x": expected}})
