import numpy as np
import pandas as pd
import pytest

from rsa_pyro.learning import Experiment


def test_pairs_show_the_published_pattern():
    result = Experiment(setting="pair", states=3, runs=16, epochs=20, lr=0.005).run()
    summary = result.summary().set_index(["trained", "tested"])
    assert summary["me_index"].tolist() == pytest.approx([-0.5, -0.5, 0.11, 0.99], abs=0.06)
    assert summary["epochs_to_90"]["pragmatic", "pragmatic"] < summary["epochs_to_90"]["literal", "literal"]
    # The pairs chose different words, which renumbering lines up.
    lexica = result.lexica().query("trained == 'literal' and agent == 'listener'")
    assert np.abs(lexica["weight"].to_numpy().reshape(3, 3)[:2, :2] - np.eye(2)).max() < 0.1
    guesses = result.new_guesses().query("trained == 'pragmatic'")
    assert guesses["probability"].tolist() == pytest.approx([0, 0, 1], abs=0.03)


def test_zipf_frequencies_leave_out_the_withheld_states():
    game = Experiment(states=4, frequencies="zipf").game("literal")
    assert game.examples.probs.tolist() == pytest.approx([6 / 11, 3 / 11, 2 / 11, 0])


@pytest.mark.slow
def test_the_whole_paper_holds(run_analysis, tmp_path):
    run_analysis("mutual_exclusivity", "--out", tmp_path)
    assert (pd.read_csv(tmp_path / "results.csv")["verdict"] == "ok").sum() == 64
    assert len(list(tmp_path.glob("*.png"))) == 18
