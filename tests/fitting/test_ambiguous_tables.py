"""Tables that could be read in two ways give the right reading or a message, and never the wrong one."""

import numpy as np
import pandas as pd
import pytest

import rsa_pyro as rsa
from rsa_pyro.fitting.api import checked_run
from rsa_pyro.suite import Generalization, Hyperbole, ReferenceGame, SoftReference, WordLearning

apples = rsa.Variable("apples", [1, 2, 3])
GUESS = rsa.prior(apples, [0.2, 0.3, 0.5])
GAME = {"fix": {"alpha": 2, "lapse": 0.1}}


def guessing(trials, **options):
    rsa.observe("guess", GUESS, trials, **options)


@pytest.mark.parametrize("blank", ["", "NA", np.nan])
def test_a_timeout_is_not_scored_as_the_right_answer(blank):
    trials = pd.DataFrame({"apples": [3, 3, 1], "response": [3, 3, blank]})
    with pytest.raises(rsa.InputError, match=r"index 2.*is no response"):
        rsa.fit(guessing, trials)
    fit = rsa.fit(lambda trials: guessing(trials, skip_empty=True), trials)
    assert (fit.info["trials"], fit.log_evidence) == (2, pytest.approx(2 * np.log(0.5)))


@pytest.mark.parametrize("responses", [["", ""], ["three", "one"]])
def test_the_right_answers_never_stand_in_for_unreadable_responses(responses):
    with pytest.raises(rsa.InputError, match="Say which holds people's choices"):
        rsa.fit(guessing, pd.DataFrame({"apples": [3, 1], "response": responses}))


def test_a_column_that_is_mapped_to_the_response_is_the_response():
    trials = pd.DataFrame({"apples": [3, 3], "Answer": [1, 2]})
    fit = rsa.fit(guessing, trials, columns={"response": "Answer"})
    assert fit.log_evidence == pytest.approx(np.log(0.2 * 0.3))
    assert fit.predict(pd.DataFrame({"apples": [3]}))["predicted"].tolist() == pytest.approx([0.2, 0.3, 0.5])


@pytest.mark.parametrize("name", ["n", "Freq", "counts"])
def test_a_tally_is_not_read_as_single_trials(name):
    tally = pd.DataFrame({"apples": [1, 3], name: [90, 10]})
    with pytest.raises(rsa.InputError, match=f"--column count={name}"):
        rsa.fit(guessing, tally)
    assert rsa.fit(guessing, tally, columns={"count": name}).info["trials"] == 100
    # Where a choice comes twice, the rows are trials and the column is something else.
    assert rsa.fit(guessing, pd.concat([tally, tally], ignore_index=True)).info["trials"] == 4


def test_shares_on_a_percent_slider_are_noted():
    def rating(trials):
        rsa.observe("rating", 0.5, trials, rsa.Slider(0.2, limits=(0, 100)))

    assert "limits=(0, 1)" in rsa.fit(rating, pd.DataFrame({"response": [0.2, 0.9]})).notes[0]
    assert not rsa.fit(rating, pd.DataFrame({"response": [0.2, 90]})).notes


def test_a_title_that_passes_for_the_header_is_named(tmp_path):
    (path := tmp_path / "trials.csv").write_text("Study 1,Lab X\nparticipant,apples\np1,2\np2,3\n")
    with pytest.raises(rsa.InputError, match="row 2 seems to hold the column names"):
        rsa.fit(guessing, path)


@pytest.mark.parametrize(
    ("model", "columns"),
    [
        (ReferenceGame(), {"role": "speaker", "prompt": "red star"}),
        (SoftReference("boolean"), {"target": "red star"}),
    ],
)
def test_a_display_is_left_out_whole_whatever_its_order_on_the_screen(model, columns):
    objects = ["red star|red box", "Red box | star red", "red star|blue star", "blue star|red star"]
    trials = pd.DataFrame({"objects": objects, "response": "star", **columns})
    trials.loc[2:, "response"] = "red"
    assert rsa.fit(model, trials, ess=100).cross_validate("objects").size == 2


def test_participants_who_differ_only_in_case_are_refused():
    trials = pd.DataFrame({"role": "speaker", "objects": "a b|a", "prompt": "a b", "response": "b"}, range(3))
    trials["participant"] = ["p1", "p2", "P1"]
    complaint = r"column 'participant': 'P1' differs from 'p1' in letter case"
    with pytest.raises(rsa.InputError, match=complaint):
        rsa.fit(ReferenceGame(), trials, **GAME).cross_validate("participant")
    with pytest.raises(rsa.InputError, match=complaint):
        rsa.fit(ReferenceGame(), trials, vary={"alpha": "participant"})
    with pytest.raises(rsa.InputError, match=complaint):
        rsa.fit(ReferenceGame(mixture=True), trials)
    lessons = trials.assign(trial=[1, 1, 2], objects="ball|cup", word="dax", response="cup", feedback="cup")
    with pytest.raises(rsa.InputError, match=complaint):
        rsa.fit(WordLearning(), lessons)


def example(model):
    return {name: pd.read_csv(path) for name, path in model.example().data.items()}


def stated(**tables):
    priors = pd.DataFrame({"property": "fly", "prevalence": [0.1, 0.5, 0.9]})
    trials = pd.DataFrame({"property": "fly", "prevalence": [0.3, 0.9], "response": ["no", "yes"]})
    return {"priors": priors, "trials": trials} | tables


RATINGS = {"fix": {"phi": 0.8, "prevalence_mean": 0.5, "prevalence_concentration": 3, "alpha": 2}}


def test_shares_are_never_divided_by_a_hundred():
    shares = stated()
    percents = {name: table.assign(prevalence=100 * table["prevalence"]) for name, table in shares.items()}
    for name, table in shares.items():
        with pytest.raises(rsa.InputError, match="looks like a share"):
            rsa.fit(Generalization(percent=True), percents | {name: table}, **RATINGS)
    fit = rsa.fit(Generalization(percent=True), percents, **RATINGS)
    with pytest.raises(rsa.InputError, match="looks like a share"):
        fit.predict(shares["trials"])
    assert fit.predict(percents["trials"])["prevalence"].notna().all()


def test_a_tally_of_ratings_is_refused_too():
    with pytest.raises(rsa.InputError, match="--column count=n"):
        rsa.fit(Generalization(), stated(priors=stated()["priors"].assign(n=[5, 1, 2])), **RATINGS)
    tables = example(Hyperbole)
    means = tables["affect_prior"]
    with pytest.raises(rsa.InputError, match="--column count=n"):
        Hyperbole()(tables | {"affect_prior": pd.concat([means.assign(n=9), means.assign(n=1, affect=0)])})


def test_cross_validation_says_which_responses_it_could_not_score():
    priors = stated()["priors"].assign(participant=["p1", "p2", "p3"])
    score = rsa.fit(Generalization(), stated(priors=priors), **RATINGS).cross_validate("participant")
    assert "does not score the responses at endorsement" in score.caution


def test_ratings_do_not_slip_from_their_sentence_unnoticed():
    trials = pd.DataFrame({"category": "mosquitoes", "property": "bite", "response": ["yes", "no"]})

    def run(*categories):
        priors = pd.DataFrame({"category": categories, "property": "bite", "prevalence": [0.1, 0.5, 0.9]})
        return checked_run(Generalization(), {"trials": trials, "priors": priors})

    assert not run("mosquitoes", "Mosquitoes", "dogs").notes()
    assert "'mosquitos' for 'mosquitoes'" in run("mosquitoes", "mosquitos", "dogs").notes()[0]
    with pytest.raises(rsa.InputError, match="index 1, column 'category'"):
        run("mosquitoes", "", "dogs")


def test_a_flag_for_round_prices_is_not_taken_for_the_price():
    tables = example(Hyperbole)
    flagged = tables["price_prior"].assign(rounded=lambda rows: (rows["price"] % 10 == 0).astype(int))
    with pytest.raises(rsa.InputError, match=r"column 'rounded'.*is not a price of this item"):
        Hyperbole()(tables | {"price_prior": flagged})
