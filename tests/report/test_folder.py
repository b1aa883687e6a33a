import csv
import errno
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from rsa_pyro.errors import InputError, RSAError
from rsa_pyro.report.folder import MANIFEST, results_folder, write_csv


def write(folder, files, **options):
    with results_folder(folder, **options) as staged:
        for name, text in files.items():
            (staged / name).parent.mkdir(exist_ok=True)
            (staged / name).write_text(text)


def contents(folder):
    files = [file for file in folder.rglob("*") if file.is_file() and file.name != MANIFEST]
    return {file.relative_to(folder).as_posix(): file.read_text() for file in files}


def test_earlier_results_are_refused_before_the_work(tmp_path):
    write(tmp_path, {"curves.csv": "old"})
    with pytest.raises(InputError, match=r"--force in a command, force=True in Python"), results_folder(tmp_path):
        pytest.fail("the work began")


def test_a_place_that_cannot_be_a_folder_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for place in (tmp_path / "file", tmp_path / "file/inside"):
        with pytest.raises(InputError, match="Cannot write"), results_folder(place):
            pytest.fail("the work began")


@pytest.mark.parametrize("force", [False, True])
def test_a_second_run_into_one_folder_is_refused(force, tmp_path):
    with results_folder(tmp_path) as staged:
        (staged / "summary.csv").write_text("first")
        with pytest.raises(InputError, match="Another run"):
            write(tmp_path, {"summary.csv": "second"}, force=force)
    assert contents(tmp_path) == {"summary.csv": "first"}


def test_a_rerun_clears_what_a_killed_run_left(tmp_path):
    with results_folder(tmp_path / "running") as staged:
        (staged / "summary.csv").write_text("half")
        shutil.copytree(tmp_path / "running", tmp_path / "killed")
    write(tmp_path / "killed", {"summary.csv": "whole"})
    assert {file.name for file in (tmp_path / "killed").iterdir()} == {"summary.csv", MANIFEST}


def test_force_replaces_our_files_and_keeps_the_users(tmp_path):
    write(tmp_path, {"summary.csv": "old", "figures/stale.png": "old"})
    own = {"notes.txt": "mine", "figures/own.png": "mine"}
    for name in [*own, "report.html"]:
        (tmp_path / name).write_text("mine")
    new = {"summary.csv": "new", "report.html": "new"}
    write(tmp_path, new, force=True)
    assert contents(tmp_path) == new | own | {"report.kept-1.html": "mine"}
    assert not list(tmp_path.glob(".unfinished*"))


def test_force_keeps_a_result_that_the_user_has_edited(tmp_path):
    write(tmp_path, {"summary.csv": "old"})
    (tmp_path / "summary.csv").write_text("old, with my notes")
    write(tmp_path, {"summary.csv": "new"}, force=True)
    assert contents(tmp_path) == {"summary.csv": "new", "summary.kept-1.csv": "old, with my notes"}


def test_a_manifest_cannot_reach_outside_its_folder(tmp_path):
    write(tmp_path / "out", {"a": "same"})
    (tmp_path / "a").write_text("same")
    manifest = json.loads((tmp_path / "out" / MANIFEST).read_text())
    manifest["files"]["../a"] = manifest["files"]["a"]
    (tmp_path / "out" / MANIFEST).write_text(json.dumps(manifest))
    write(tmp_path / "out", {"b": "new"}, force=True)
    assert contents(tmp_path) == {"a": "same", "out/b": "new"}


@pytest.mark.parametrize(
    ("failure", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), RSAError)]
)
def test_a_failure_leaves_no_trace(failure, raised, tmp_path):
    with pytest.raises(raised), results_folder(tmp_path / "new/deeper") as staged:
        (staged / "summary.csv").write_text("half")
        raise failure
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("after_the_move", [False, True])
@pytest.mark.parametrize("at", range(6))
def test_an_interrupt_at_any_move_restores_the_earlier_results(at, after_the_move, tmp_path, monkeypatch):
    old = {"a": "old", "b": "old"}
    write(tmp_path, old)
    manifest = (tmp_path / MANIFEST).read_text()
    rename, calls = Path.rename, iter(range(100))

    def interrupted(source, target):
        is_the_one = next(calls) == at
        if after_the_move or not is_the_one:
            rename(source, target)
        if is_the_one:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, {"a": "new", "c": "new"}, force=True)
    assert (contents(tmp_path), (tmp_path / MANIFEST).read_text()) == (old, manifest)


def test_text_never_becomes_a_formula(tmp_path):
    labels = pd.CategoricalIndex(["=1+1", "@a", " -b", "-5", "a=b"], name="+word")
    write_csv(pd.DataFrame({"=x": [-1.5] * 5}, index=labels), tmp_path / "a.csv")
    header, *rows = csv.reader((tmp_path / "a.csv").read_text().splitlines())
    assert header == ["'+word", "'=x"]
    assert rows == [[label, "-1.5"] for label in ["'=1+1", "'@a", "' -b", "-5", "a=b"]]
