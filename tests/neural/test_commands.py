import json

import pandas as pd
import pytest
from click.testing import CliRunner

from rsa_pyro import neural
from rsa_pyro.cli import main
from rsa_pyro.neural import optimization


def run(*arguments, code=0):
    result = CliRunner().invoke(main, ["neural", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


@pytest.fixture
def file(rounds, tmp_path):
    splits = ["train"] * 8 + ["dev", "test"]
    lines = [
        each | {"split": splits[at % 10], "condition": f"=of {len(each['objects'])}"} for at, each in enumerate(rounds)
    ]
    (tmp_path / "rounds.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return tmp_path / "rounds.jsonl"


@pytest.fixture
def model(listener, speaker, tmp_path):
    neural.save(listener, tmp_path / "model" / "listener.safetensors")
    neural.save(speaker, tmp_path / "model" / "speaker.safetensors")
    return tmp_path / "model"


def test_evaluate(model, file, tmp_path):
    assert "dev split" in run("evaluate", model, file)
    assert "test split" in run(
        "evaluate", model, file, "--split", "test", "--by", "Condition", "--out", tmp_path / "out"
    )
    summary, predictions = (pd.read_csv(tmp_path / "out" / name) for name in ("summary.csv", "predictions.csv"))
    assert summary["condition"].tolist() == ["all", "'=of 2", "'=of 3", "'=of 4", "(not trained on)"]
    assert summary.loc[0, ["rounds", "L1"]].tolist() == [len(predictions), pytest.approx(predictions["L1"].mean())]
    assert set(predictions["split"]) == {"test"}


def test_interpret_and_describe(model):
    assert "does not know 'azure'" in run("interpret", model, "azure blue", "red", "blue")
    assert run("describe", model, "red|lime", "blue", "--target", "lime").strip() in ("green", "the green one")


def test_mistakes_exit_2(model, file, tmp_path):
    assert "is empty" in run("interpret", model, "", "red", "blue", code=2)
    assert "from 0 to 1" in run("describe", model, "red", "blue", "--target", "2", code=2)
    assert "does not hold a speaker" in run("describe", model / "listener.safetensors", "red", "blue", code=2)
    assert "no column 'age'" in run("evaluate", model, file, "--by", "age", code=2)
    assert "already holds results" in run("train", file, "--out", model, code=2)
    assert "Cannot read" in run("train", file, "--word-vectors", tmp_path / "none", "--out", tmp_path / "new", code=2)
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
def test_train_resumes_and_fine_tunes(file, tmp_path, monkeypatch):
    command, saved = ("train", file, "--steps", 40, "--out", out := tmp_path / "out"), []
    write = optimization.write_file

    def write_then_interrupt(path, *content):
        write(path, *content)
        saved.append(path.name.split("-")[0])
        if saved.count("listener") == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(optimization, "write_file", write_then_interrupt)
    run(*command, code=130)
    assert "has not finished" in run("interpret", out, "red", "red", "blue", code=2)
    assert "Resuming" in run(*command)
    assert saved == ["speaker"] * 10 + ["listener"] * 10
    assert sorted(each.name for each in out.glob("[!.]*")) == [
        "listener.safetensors",
        "report.html",
        "speaker.safetensors",
        "summary.csv",
    ]
    assert pd.read_csv(out / "summary.csv").loc[0, "L1"] > 0.8
    run("train", file, "--from", out, "--alternatives", "observed", "--steps", 1, "--out", tmp_path / "tuned")
    assert pd.read_csv(tmp_path / "tuned" / "summary.csv").loc[0, "L1"] > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("study", ["incremental", "neural_semantics"])
def test_reduced_analyses_meet_their_requirements(real_data, run_analysis, study, tmp_path):
    run_analysis(study, "--reduced", "--out", tmp_path)
    assert (pd.read_csv(tmp_path / "results.csv")["verdict"] == "ok").sum() > 40


def test_predictions_leave_out_other_columns(model, tmp_path):
    (file := tmp_path / "c.csv").write_text(
        "utterance,objects,target,split,email,age,count\nred,red|blue,0,train,a@b.org,20,1\n"
        "blue,red|blue,blue,test,a@b.org,30,2\n"
    )
    run("evaluate", model, file, "--by", "age", "--out", tmp_path / "out")
    written = pd.read_csv(tmp_path / "out" / "predictions.csv")
    described = {"row": 3, "utterance": "blue", "objects": "red|blue", "target": 1, "split": "test", "age": 30}
    assert list(written) == [*described, "L0", "L0_target", "L1", "L1_target", "trained_on"]
    assert written[list(described)].to_dict("records") == [described] * 2


def test_spellings_of_a_condition_are_one_group(model, rounds, tmp_path):
    conditions = [{"condition": each} for each in ("far", "Far", "far ", "none", "all", "", None)] + [{}]
    (file := tmp_path / "c.jsonl").write_text("\n".join(json.dumps(rounds[0] | each) for each in conditions))
    run("evaluate", model, file, "--out", tmp_path / "out")
    summary = pd.read_csv(tmp_path / "out" / "summary.csv", index_col=0)
    assert summary["rounds"].to_dict() == {"all": 8, "far": 3, "none": 1, "condition = all": 1, "(missing)": 3}


def test_evaluate_says_how_many_rounds_were_trained_on(model, rounds, tmp_path):
    (file := tmp_path / "c.jsonl").write_text("\n".join(map(json.dumps, rounds)))
    assert "trained on 180 of the 200 rounds" in " ".join(run("evaluate", model, file).split())


@pytest.mark.slow
@pytest.mark.parametrize("splits", [[{}] * 2, [{"split": "train"}, {"split": "dev"}]], ids=["closed", "own split"])
def test_a_score_on_training_rounds_is_not_called_held_out(rounds, splits, tmp_path):
    (file := tmp_path / "c.jsonl").write_text("\n".join(json.dumps(a | b) for a in rounds[:3] for b in splits))
    said = run("train", file, "--level", "L0", "--alternatives", "observed", "--steps", 2, "--out", tmp_path / "out")
    for text in (said, (tmp_path / "out" / "report.html").read_text(encoding="utf-8")):
        assert "The model was trained on" in text
        assert "held-out" not in text.lower()
