"""The example data, and the downloads against a copy served on loopback."""

import functools
import http.server
import threading

import pandas as pd
import pytest

import bayes_models as bm


class SilentHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def serve_directory(monkeypatch, tmp_path):
    servers = []

    def start_server(directory):
        server = http.server.ThreadingHTTPServer(
            ("127.0.0.1", 0), functools.partial(SilentHandler, directory=directory)
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        servers.append(server)
        monkeypatch.setenv("BAYES_MODELS_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("BAYES_MODELS_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")

    yield start_server
    for server in servers:
        server.shutdown()
        server.server_close()


def assert_equal_trials(trials, path, columns):
    tidy = bm.read_trials(path)
    for name in ("subject", "session", "stimulus", "response", "feedback"):
        assert (getattr(trials, name) == getattr(tidy, name)).all(), name
    pd.testing.assert_frame_equal(
        trials.table[columns], tidy.table[columns], atol=1e-6, check_dtype=False
    )


@pytest.mark.parametrize(
    ("name", "tidy", "columns"),
    [
        (
            "morey",
            "morey_absid",
            ["experiment", "condition", "block", "stimulus_set", "rank", "length_mm"],
        ),
        ("norton", "norton2019", ["x", "p_A", "mean_A", "mean_B"]),
    ],
)
def test_a_download_is_the_authors_data_and_is_cached(
    shared, serve_directory, tmp_path, name, tidy, columns
):
    serve_directory(shared / "data" / "raw")
    assert_equal_trials(bm.datasets.load(name), shared / "data" / "tidy" / f"{tidy}.csv", columns)
    serve_directory(tmp_path / "nothing")
    assert "Licence" in bm.datasets.load(name).describe()


def test_a_changed_download_is_refused(serve_directory, tmp_path):
    (tmp_path / "morey_absid").mkdir()
    (tmp_path / "morey_absid" / "exp1.txt").write_text("something else")
    serve_directory(tmp_path)
    with pytest.raises(bm.InputError, match="SHA256"):
        bm.datasets.load("morey")


def test_the_bundled_rat_is_the_published_one(shared):
    assert_equal_trials(
        bm.datasets.load("rat"), shared / "data" / "tidy" / "akrami_rat.csv", ["x", "y"]
    )


@pytest.mark.parametrize(
    ("name", "size"),
    [("two_choice", 7200), ("identification", 2400), ("categories", 1500), ("judgements", 480)],
)
def test_the_simulated_sets_load(name, size):
    assert len(bm.datasets.load(name)) == size
