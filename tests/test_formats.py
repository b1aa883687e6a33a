"""Files that release 0.1.0 wrote, from made-up data. Every later release must open them: never write them again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import rsa_pyro as rsa
from rsa_pyro import neural
from rsa_pyro.learning import Comparison
from rsa_pyro.planning import cells
from rsa_pyro.report.folder import MANIFEST, results_folder
from rsa_pyro.suite import ReferenceGame

FORMATS = Path(__file__).parent / "formats"


def close(expected):
    return pytest.approx(expected, abs=1e-4)


def test_a_fit_with_a_shared_latent_and_a_cross_validation():
    fit = rsa.load(FORMATS / "posterior.nc")
    assert (fit.info["trials"], fit.info["fixed"]) == (80, {"alpha": 3, "lapse": 0.05})
    assert fit.log_evidence == close(-43.4628)
    assert fit.summary()["mean"].to_dict() == close({"share[0]": 0.4872, "share[1]": 0.5128})
    assert fit.latent().iloc[:, 1].to_dict() == close({"p1": 0.9999, "p2": 0.0002, "p3": 0.9994, "p4": 0.0000})
    assert (fit.loo().elpd, fit.held_out["participant"].elpd) == close((-43.6301, -42.8291))
    checked = fit.check().cells.set_index("option")
    assert checked["observed"].to_dict() == close({"boot": 0, "hat": 0.7, "hat scarf": 0.3})
    assert checked["predicted"].tolist() == close([0.0167, 0.7119, 0.2714])
    assert fit.to_arviz().posterior["share"].shape == (4, 194, 2)


def test_that_fit_still_predicts():
    fit = rsa.load(FORMATS / "posterior.nc", ReferenceGame(mixture=True))
    assert fit.tables["trials"]["count"].tolist() == [19, 1, 10, 10, 18, 2, 9, 11]
    new = pd.DataFrame({"role": ["listener"], "objects": "hat|hat scarf|boot", "prompt": "hat"})
    # A literal listener picks the hat half the time, and a pragmatic one nine times in ten.
    hat = 0.95 * (0.4872 * 0.5 + 0.5128 * 0.9) + 0.05 / 3
    assert fit.predict(new).set_index("option")["predicted"]["hat"] == pytest.approx(hat, abs=0.005)


def test_a_learning_result():
    result = Comparison.load(FORMATS / "learned")
    assert (result.data.attrs["states"], result.data.attrs["lr"]) == (3, 0.01)
    assert result.summary()["me_index"].tolist() == close([0.0102, 0.9884, 0.4945, 0.9974])
    written = pd.read_csv(FORMATS / "learned/summary.csv")
    pd.testing.assert_frame_equal(result.summary()[written.columns], written, check_dtype=False)
    assert [len(table) for table in (result.curves(), result.lexica(), result.new_guesses())] == [12, 18, 6]


def test_a_results_folder_is_known_as_ours(tmp_path):
    folder = shutil.copytree(FORMATS / "learned", tmp_path / "learned")
    with pytest.raises(rsa.InputError, match=r"\(result\.nc, summary\.csv\)"), results_folder(folder, writes=[]):
        pytest.fail("the work began")
    with results_folder(folder, force=True) as staged:
        (staged / "new.csv").touch()
    assert {file.name for file in folder.iterdir()} == {MANIFEST, "new.csv"}


def test_a_sweeps_cell(monkeypatch, tmp_path):
    (file,) = (FORMATS / "cells").iterdir()
    stored = json.loads(file.read_text(encoding="utf-8"))
    monkeypatch.setattr(cells, "versions", lambda: stored["versions"])
    settings = {"states": 3, "runs": 2, "epochs": 3, "learners": ["literal"]}
    (row,) = cells.Cell(stored["job"], settings, file.parent).rows
    assert (row["trained"], row["me_index"], row["reward"]) == ("literal", close(0.0102), close(0.3957))
    assert pd.isna(row["epochs_to_90"])
    (tmp_path / file.name).write_text(file.read_text(encoding="utf-8").replace("0.395", "0.495"))
    assert cells.Cell(stored["job"], settings, tmp_path).rows is None


def test_a_neural_listener_with_its_speaker():
    listener = neural.load(FORMATS / "listener.safetensors")
    heard = listener.interpret("blue", ["blue", "yellow", "red"])
    assert heard["meaning"].tolist() == close([0.5285, 0.5635, 0.7417])
    assert heard["L1"].tolist() == close([0.8978, 0.0001, 0.1021])


def test_a_listener_that_knows_its_features_and_its_training_rounds():
    things = pd.DataFrame({"object": ["stool", "chair"], "legs": [3, 4], "height": [0.5, 1]})
    table, renamed = (neural.FeatureTable(each) for each in (things, things.rename(columns={"legs": "feet"})))
    rounds = neural.Corpus.of(["low", "low"], [["chair", "stool"]] * 2, [1, 0], encoder=table)
    predicted = neural.load(FORMATS / "features.safetensors", encoder=table).predict(rounds)
    assert predicted["L0_target"].tolist() == close([0.5199, 0.4801])
    assert predicted["trained_on"].tolist() == [True, False]
    with pytest.raises(rsa.InputError, match="legs"):
        neural.load(FORMATS / "features.safetensors", encoder=renamed).interpret("low", ["chair", "stool"])


def test_a_listener_with_one_changed_weight_is_refused(tmp_path):
    content = bytearray((FORMATS / "listener.safetensors").read_bytes())
    content[-2] ^= 1
    (tmp_path / "listener.safetensors").write_bytes(content)
    with pytest.raises(rsa.InputError, match="checksum"):
        neural.load(tmp_path / "listener.safetensors")
