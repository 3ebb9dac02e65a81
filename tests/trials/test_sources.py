import json
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import rdata
from reader_advice import get_advice, get_column
from scipy.io import savemat

from bayes_models.cli import main
from bayes_models.common.errors import InputError
from bayes_models.trials import read_trials

ROLE_COLUMNS = {
    "subject": [1, 1, 2, 2],
    "stimulus": ["left", "right", "left", "right"],
    "response": ["left", "left", "right", "right"],
    "rt": [0.5, 0.25, 1.5, 0.75],
}
FRAME = pd.DataFrame(ROLE_COLUMNS)
RECORDS = FRAME.to_dict("records")
NESTED = [
    {"subject": n, "trials": rows.iloc[:, 1:].to_dict("records")}
    for n, rows in FRAME.groupby("subject")
]
VECTORS = {name: column.to_numpy() for name, column in FRAME.items()}
WRITERS = {
    "records.json": lambda path: path.write_text(json.dumps(RECORDS)),
    "columns.json": lambda path: path.write_text(json.dumps(ROLE_COLUMNS)),
    "wrapped.json": lambda path: path.write_text(json.dumps({"version": 7, "trials": RECORDS})),
    "nested.json": lambda path: path.write_text(json.dumps(NESTED)),
    "pandas.json": lambda path: FRAME.to_json(path),
    "split.json": lambda path: FRAME.to_json(path, orient="split"),
    "lines.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "variables.mat": lambda path: savemat(path, VECTORS),
    "structure.mat": lambda path: savemat(path, {"data": VECTORS, "screen": {"width": 800}}),
    "array.mat": lambda path: savemat(path, {"data": FRAME.to_records(index=False)}),
    "frame.rds": lambda path: rdata.write_rds(
        path, FRAME.astype({"stimulus": object, "response": object})
    ),
    "frame.RData": lambda path: rdata.write_rda(
        path, {"d": FRAME.astype({"stimulus": object, "response": object})}
    ),
    "labeled.sav": lambda path: pyreadstat.write_sav(
        FRAME.assign(response=[1, 1, 2, 2]),
        path,
        variable_value_labels={"response": {1: "left", 2: "right"}},
    ),
    "frame.dta": lambda path: FRAME.to_stata(path, write_index=False),
    "row_names.txt": lambda path: FRAME.to_csv(path, sep=" ", index_label=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_file_format(tmp_path, name):
    WRITERS[name](tmp_path / name)
    trials = read_trials(tmp_path / name)
    assert {column: get_column(trials, column) for column in ROLE_COLUMNS} == ROLE_COLUMNS


def test_other_data_frames():
    frame = pl.DataFrame(ROLE_COLUMNS)
    for source in (frame, frame.lazy(), frame.to_arrow()):
        assert read_trials(source) == read_trials(FRAME)


def test_several_tables_in_one_file(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"practice": RECORDS[:1], "main": RECORDS}))
    with pytest.raises(InputError, match="sheet=, among 'practice', 'main'"):
        read_trials(tmp_path / "a.json")
    assert read_trials(tmp_path / "a.json", sheet="main") == read_trials(FRAME)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.edat3", b"x", "E-Prime"),
        ("a.pkl", b"x", "pickle"),
        ("a.csv", b"1,2,0.5\n2,1,0.7\n", "no header"),
        ("a.txt", b"sub1 left rsp3\nsub1 right rsp2\n", "no header"),
        ("a.json", b"[[1, 2], [3, 4]]", "no header"),
        *((f"a.{suffix}", b"damaged", "not a valid") for suffix in ("json", "mat", "rds", "sav")),
    ],
)
def test_unreadable_file_names_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_trials(tmp_path / name)


def test_point_that_may_separate_thousands(tmp_path):
    (tmp_path / "a.csv").write_text("stimulus;response;payoff\na;a;1.250\nb;b;500\n")
    with pytest.raises(InputError, match="'payoff'") as error:
        read_trials(tmp_path / "a.csv")
    for condition, expected in {"decimal mark": 1.25, "thousands": 1250}.items():
        trials = read_trials(tmp_path / "a.csv", **get_advice(error.value, condition))
        assert get_column(trials, "payoff") == [expected, 500]


def test_subject_table(tmp_path):
    path = tmp_path / "participants.tsv"
    path.write_text("participant_id\tage\tgroup\nsub-02\tn/a\tb\nsub-01\t30\ta\nsub-03\t50\ta\n")
    trials = read_trials(FRAME, subject_table=path)
    assert get_column(trials, "age") == [30, 30, None, None]
    assert read_trials(FRAME, subject_table=path, where={"group": "b"}).subjects == (2,)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"subject": [1], "age": [30]}, "no row for '2'"),
        ({"subject": [1, 2, 2], "age": [30, 40, 50]}, "several rows for '2'"),
        ({"subject": [1, 2], "rt": [1, 2]}, "'rt' has different values"),
        ({"age": [30, 40]}, "identify the subject"),
    ],
)
def test_invalid_subject_table(columns, message):
    with pytest.raises(InputError, match=message):
        read_trials(FRAME, subject_table=pd.DataFrame(columns))


def test_command_line_advice_can_be_pasted(tmp_path, capsys):
    stimulus = np.tile([-1, 1], 80)
    session = np.tile(np.repeat([1, 2], 40), 2)
    response = np.where(session == 2, -stimulus, stimulus)
    columns = {"subject": np.repeat([1, 2], 80), "session": session, "stimulus": stimulus}
    pd.DataFrame(columns | {"response": response}).to_csv(tmp_path / "a.csv", index=False)
    command = ["inspect", str(tmp_path / "a.csv")]
    assert main(command) == 2
    lines = capsys.readouterr().err.splitlines()[1:]
    for line, accuracy in zip(lines, ["100.0%", "50.0%"], strict=True):
        assert main(command + shlex.split(line.partition(", pass ")[2])) == 0
        assert f"Correct:            {accuracy}" in capsys.readouterr().out


def test_inspect_imports_no_heavy_library(tmp_path):
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    script = (
        "import sys; from bayes_models.cli import main; assert main(sys.argv[1:]) == 0; "
        "assert not {'pymc', 'rdata', 'pymatreader', 'pyreadstat', 'narwhals'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, "inspect", tmp_path / "a.csv"], check=True)
