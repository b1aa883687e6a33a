import json
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

import rsa_pyro as rsa
from rsa_pyro.learning import Experiment
from rsa_pyro.planning import learning_job
from rsa_pyro.planning.fingerprint import fingerprint

LEARNING = {"alpha": [1, 5], "states": 3, "runs": 4, "epochs": 3}


def defined(source, name="job", **names):
    """A function as a script would define it, which is sent to workers by value."""
    names["__name__"] = "__main__"
    exec(source, names)
    return names[name]


def product(x, y=1):
    return {"product": x * y, "noise": torch.rand(()), "missing": pd.NA}


def test_a_grid_becomes_one_table_in_order():
    result = rsa.sweep(product, [{"x": np.arange(2), "y": [3, 4]}, {"x": [1, 9], "y": 4}], workers=1)
    assert result.table[["x", "y", "product"]].to_numpy().tolist() == [
        [0, 3, 0], [0, 4, 0], [1, 3, 3], [1, 4, 4], [9, 4, 36]
    ]  # fmt: skip
    assert result.table["noise"].nunique() == 5


def test_a_rerun_reuses_only_cells_with_the_same_settings(tmp_path):
    run = partial(rsa.sweep, product, folder=tmp_path, workers=1)
    first = run({"x": [1, 2], "y": 3})
    more = run({"y": 3, "x": [2, 5, 1]})
    assert (first.reused, more.reused, run({"x": [1, 2], "y": 4}).reused) == (0, 2, 0)
    pd.testing.assert_frame_equal(more.table, rsa.sweep(product, {"y": 3, "x": [2, 5, 1]}, workers=1).table)


def test_damaged_cells_and_other_versions_are_run_again(tmp_path):
    run = partial(rsa.sweep, product, {"x": [1, 2, 3]}, folder=tmp_path, workers=1)
    first = run()
    cut, newer, _ = tmp_path.iterdir()
    assert json.loads(newer.read_text())["format_version"] == 1
    cut.write_text(cut.read_text()[:50])
    newer.write_text(json.dumps(json.loads(newer.read_text()) | {"format_version": 2, "rows": [{"product": -1}]}))
    again = run()
    assert again.reused == 1
    pd.testing.assert_frame_equal(again.table, first.table)


def test_a_changed_input_file_is_read_again(tmp_path):
    job = defined("def job(file): return {'text': open(file).read()}")
    for text in ("old", "new"):
        (tmp_path / "data.csv").write_text(text)
        result = rsa.sweep(job, {"file": tmp_path / "data.csv"}, folder=tmp_path / "cells", workers=1)
        assert result.table["text"].item() == text


SOURCE = """
import dataclasses, functools, pandas as pd, torch, rsa_pyro as rsa
SCALE, UNUSED = 11, 99
table = rsa.prior(rsa.Variable("x", "a b".split()), [12, 1])
frame, tensor = pd.DataFrame({"a": [13]}), torch.tensor([14])
@functools.cache
def helper(n): return helper(n - 1) if n else 15
@dataclasses.dataclass(frozen=True)
class Settings:
    _size = 16
    def method(self): return [SCALE for _ in range(17)]
def make(offset):
    def job(x, y=18): return helper(x), Settings().method(), table, frame, tensor, offset
    return job
job = functools.partial(make(19), y=20)
"""


@pytest.mark.parametrize("number", [*range(11, 21), 99])
def test_the_fingerprint_follows_whatever_a_job_refers_to(number):
    changed = fingerprint(defined(SOURCE.replace(str(number), "7"))) != fingerprint(defined(SOURCE))
    assert changed == (number != 99)


def test_the_fingerprint_follows_a_module_that_the_job_imports(tmp_path, monkeypatch):
    (tmp_path / "own_constants.py").write_text("SCALE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    job = defined("def job(): from own_constants import SCALE; return SCALE")
    before = fingerprint(job)
    sys.modules["own_constants"].SCALE = 2
    assert fingerprint(job) != before
    del sys.modules["own_constants"]


def test_a_failing_cell_is_named_and_costs_only_itself(tmp_path):
    job = defined("def job(x): return {'inverse': 1 / x}")
    with pytest.raises(rsa.RSAError, match="1 of 3 cells failed. With x=0: ZeroDivisionError"):  # noqa: RUF043
        rsa.sweep(job, {"x": [1, 0, 2]}, folder=tmp_path, workers=1)
    assert rsa.sweep(job, {"x": [1, 2]}, folder=tmp_path, workers=1).reused == 2


def test_bad_grids_are_refused():
    with pytest.raises(rsa.TooLargeError):
        rsa.sweep(product, {"x": range(10**12), "y": range(10**12)})
    with pytest.raises(rsa.InputError, match="no value for 'x'"):
        rsa.sweep(product, {"x": []})
    with pytest.raises(rsa.InputError, match="Did you mean 'alpha'"):
        rsa.sweep(learning_job, {"alpah": 1})


def test_the_learning_job_summarises_the_experiment():
    settings = {"states": 3, "runs": 40, "epochs": 8}
    row = learning_job(learners="pragmatic", **settings).iloc[0]
    own = Experiment(learners=["pragmatic"], **settings).run().summary().query("tested == 'pragmatic'").iloc[0]
    measures = ["me_index", "reward", "epochs_to_90"]
    np.testing.assert_allclose(row[measures].astype(float), own[measures].astype(float), rtol=1e-6)
    width = 2 * 1.96 * own["me_index_sd"] / 40**0.5
    assert row["me_index_high"] - row["me_index_low"] == pytest.approx(width, rel=0.15)


# The first process to take cell 2 dies without warning, and on a cluster so does the Dask worker that started cell 3.
FRAGILE = """
import os, pathlib, torch
def job(x):
    if x in fatal and not (died := folder / str(x)).exists():
        died.touch()
        os.kill(os.getpid() if x == 2 else os.getppid(), 9)
    return {"noise": torch.rand(())}
"""


@pytest.fixture(scope="module")
def scheduler():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", scheduler_port=0, dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(params=["pool", "cluster"])
def where(request):
    return {"workers": 2} if request.param == "pool" else {"scheduler": request.getfixturevalue("scheduler")}


@pytest.mark.slow
def test_results_are_the_same_everywhere(where):
    here = rsa.sweep(learning_job, LEARNING, workers=1).table
    pd.testing.assert_frame_equal(rsa.sweep(learning_job, LEARNING, **where).table, here, check_exact=True)


@pytest.mark.slow
def test_a_lost_worker_costs_nothing(where, tmp_path):
    fatal = {2, 3} if "scheduler" in where else {2}
    job = defined(FRAGILE, fatal=fatal, folder=tmp_path)
    table = rsa.sweep(job, {"x": range(5)}, **where).table
    assert {int(file.name) for file in tmp_path.iterdir()} == fatal
    pd.testing.assert_frame_equal(table, rsa.sweep(job, {"x": range(5)}, workers=1).table, check_exact=True)


@pytest.mark.slow
def test_a_lost_scheduler_is_reported():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", scheduler_port=0, dashboard_address="127.0.0.1:0"
    ) as cluster:

        def close_once_busy():
            while not cluster.scheduler.tasks:
                time.sleep(0.05)
            cluster.close()

        threading.Thread(target=close_once_busy, daemon=True).start()
        with pytest.raises(rsa.RSAError, match="2 of 2 cells failed"):
            rsa.sweep(defined("def job(x): return {}"), {"x": [1, 2]}, scheduler=cluster.scheduler_address)


SCRIPT = """
import pathlib, sys, time, torch, rsa_pyro as rsa
def job(x, folder):
    while x >= 2 and not pathlib.Path(folder, "go").exists():
        time.sleep(0.1)
    return {"noise": torch.rand(())}
grid = {"x": range(4), "folder": sys.argv[1]}
where = {"scheduler": sys.argv[2]} if sys.argv[2:] else {"workers": 1}
result = rsa.sweep(job, grid, folder=pathlib.Path(sys.argv[1], "cells"), **where)
print(result.reused, result.table.equals(rsa.sweep(job, grid, workers=1).table))
"""


@pytest.mark.slow
def test_a_killed_sweep_resumes_on_a_cluster(scheduler, tmp_path):
    command = [sys.executable, "-c", SCRIPT, tmp_path]
    with subprocess.Popen(command) as process:
        while len(list(tmp_path.glob("cells/*.json"))) < 2:
            assert process.poll() is None
            time.sleep(0.1)
        os.kill(process.pid, signal.SIGKILL)
    (tmp_path / "go").touch()
    assert subprocess.run([*command, scheduler], capture_output=True, text=True).stdout.split() == ["2", "True"]
