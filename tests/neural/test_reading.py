import pandas as pd
import pytest

from rsa_pyro import InputError, neural
from rsa_pyro.errors import TooLargeError
from rsa_pyro.neural.word_vectors import read_word_vectors

CLEAN = (
    'utterance,objects,target,clicked,split\ndark blue,navy|skyblue|red,0,1,train\nNA,"#000|hsl(0, 100%, 50%)",1,,dev\n'
)
SAME = {
    "semicolons.csv": "Pilot 2\n\nUtterance;Objects;Target;Clicked;Split\n"
    "dark blue;Navy | skyblue | red;0,0;1;Train\n\nNA;black|red;1E+00;NA;validation\n",
    "named.tsv": "utterance\tobjects\ttarget\tclicked\tsplit\n"
    "dark blue\tnavy|skyblue|red\tNavy\tskyblue\ttrain\nNA\tblack|red\tred\t\tdev\n",
    "lines.jsonl": '\ufeff{"utterance": "dark blue", "objects": ["navy", "skyblue", "red"], "target": 0, "clicked": 1,'
    ' "split": "train"}\r\n\r\n{"Utterance": "NA", "objects": "black|red", "target": "1", "split": "dev"}',
}


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", SAME)
def test_every_format_gives_the_same_corpus(write, name):
    clean, other = neural.read_corpus(write("clean.csv", CLEAN)), neural.read_corpus(write(name, SAME[name]))
    assert list(clean.utterances) == ["dark blue", "NA"]
    assert clean.contexts.present.tolist() == [[True, True, True], [True, True, False]]
    assert other.digest() == clean.digest()
    assert list(other.info["split"]) == ["train", "dev"]
    assert other.human_correct == pytest.approx([0, float("nan")], nan_ok=True)


def test_vectors_and_grids(write):
    table = pd.DataFrame({"utterance": ["a", "b"], "objects": ["-1 2.5|[3, 4e0]", [[5, 6], [7, 8]]], "target": [0, 1]})
    assert neural.read_corpus(table).contexts.features.tolist() == [[[-1, 2.5], [3, 4]], [[5, 6], [7, 8]]]
    grids = neural.read_corpus(write("grids.csv", "utterance,objects,target\na,red blue|lime gold,1\n"))
    assert str(grids.contexts.space) == "a grid of 2 colours"


def test_named_objects(write):
    features = neural.FeatureTable(write("features.csv", "object;legs;height\nstool;3;0,5\nchair;4;1\n"))
    corpus = neural.read_corpus(write("c.csv", "utterance,objects,target\nlow,chair|stool,stool\n"), encoder=features)
    assert corpus.target_objects.features.tolist() == [[0.5, 3]]
    with pytest.raises(InputError, match="Did you mean 'stool'"):
        features(["stol"])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (",red|blue,0", "row 3: the utterance is empty"),
        ("red,red|blue,2", "row 3: the target is 2.*the first object is 0"),
        ("red,red|blue,-1", "row 3: the target is -1"),
        ("red,red|blue,", "row 3: the target is ''"),
        ("red,red|blue,green", "row 3: the target is 'green'"),
        ("red,red blue,0", r"row 3 needs a list of two or more objects \(in a table, with \|"),
        ("red,red||blue,0", "row 3: object 1"),
        ("red,red|1 2 3,0", "row 3: object 1 is a 3-number vector, but the first object is a colour"),
        ('red,"0,5 1|2 3",0', "row 3: object 0.*decimal points"),
    ],
)
def test_a_bad_row_is_named(write, row, message):
    with pytest.raises(InputError, match=f"bad.csv, {message}"):
        neural.read_corpus(write("bad.csv", f"utterance,objects,target\nblue,red|blue,1\n{row}\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ('\n{"utterance": "a",', "line 2 is not JSON"),
        ("[1]", "line 1 is not a round"),
        ('{"utterance": "a", "objects": [1, 2]}', "line 1 has no 'target'"),
        ('{"utterance": null, "objects": [3, 4], "target": 0}', "line 1: the utterance must be text"),
        ('{"utterance": "a", "objects": [3, NaN], "target": 0}', "line 1: object 1 has a feature that is missing"),
        ('{"utterance": "a", "objects": [3, 4], "target": true}', "line 1: the target is True"),
        ('{"utterance": "a", "objects": [1, 0], "target": 0}', "could be a position or the object 0"),
        ('{"utterance": "a", "objects": [3, 4], "target": 0, "split": "tst"}', "line 1: the split is 'tst'"),
    ],
)
def test_a_bad_line_is_named(write, text, message):
    with pytest.raises(InputError, match=message):
        neural.read_corpus(write("bad.jsonl", text))


def test_word_vectors(write):
    file = write("v.txt", "\ufeff5 2\r\nRed 9 9\nred wine 8 8\nred 1 2 \n\nBlue\t3\t-4e0\nother 5 6")
    vectors = read_word_vectors(file, ["red", "blue", "green"])
    assert {word: each.tolist() for word, each in vectors.items()} == {"red": [1, 2], "blue": [3, -4]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2\nred 1", "line 2: 'red' has 1 numbers"),
        ("red 0,5 1", "line 1: '0,5'"),
        ("red nan 1", "'nan'"),
        ("a 1 2", "none of"),
    ],
)
def test_bad_word_vectors(write, text, message):
    with pytest.raises(InputError, match=message):
        read_word_vectors(write("v.txt", text), ["red"])


@pytest.mark.parametrize("header", ["", "Unnamed: 0", "...1"])
def test_row_numbers_are_no_feature(write, header):
    table = neural.FeatureTable(write("f.csv", f"{header},legs,object\n0,3,stool\n1,4,chair\n"))
    assert table(["chair", "stool"]).tolist() == [[4], [3]]
    with pytest.raises(InputError, match="has no name"):
        neural.FeatureTable(write("g.csv", f"{header},legs,object\n7,3,stool\n2,4,chair\n"))


def test_a_saved_model_refuses_other_features(tmp_path):
    table = pd.DataFrame({"object": ["stool", "chair"], "height": [0.5, 1], "legs": [3, 4]})
    corpus = neural.Corpus.of(["low", "high"], [["stool", "chair"]] * 2, [0, 1], encoder=neural.FeatureTable(table))
    listener = neural.train(corpus, level="L0", alternatives=None, schedule=neural.Schedule(1))
    neural.save(listener, tmp_path / "listener")
    neural.save(neural.train_speaker(corpus, schedule=neural.Schedule(1)), tmp_path / "speaker")
    same = neural.FeatureTable(table.iloc[:, ::-1].rename(columns=str.upper))
    question = "low", ["stool", "chair"]
    assert neural.load(tmp_path / "listener", encoder=same).interpret(*question).equals(listener.interpret(*question))
    renamed = neural.FeatureTable(table.rename(columns={"height": "tallness"}))
    with pytest.raises(InputError, match="'height' is missing, 'tallness' is new"):
        neural.load(tmp_path / "listener", encoder=renamed).interpret(*question)
    with pytest.raises(InputError, match="'height' is missing, 'tallness' is new"):
        neural.load(tmp_path / "speaker", encoder=renamed).start(["stool"])
    with pytest.raises(InputError, match="a row of a table with 2 features"):
        neural.load(tmp_path / "listener").interpret("low", ["3 0.5", "4 1"])


def test_a_count_repeats_its_round(write):
    rows = ["red,red|blue,0,1", "blue,red|blue,1,1", "gold,gold|red,0,0"]
    header = "utterance,objects,target,clicked"
    counted = neural.read_corpus(write("a.csv", f"{header},Count\n{rows[0]},3\n{rows[1]},0\n{rows[2]},1\n"))
    assert counted.digest() == neural.read_corpus(write("b.csv", "\n".join([header, *[rows[0]] * 3, rows[2]]))).digest()
    assert counted.human_correct.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("count", "message"),
    [("1.5", "row 2, column 'count'"), ("null", "empty cell"), ("[1]", "row 2"), ("0", "is 0"), ("1e12", "the limit")],
)
def test_a_bad_count_is_refused(write, count, message):
    with pytest.raises((InputError, TooLargeError), match=message):
        neural.read_corpus(
            write("c.jsonl", f'\n{{"utterance": "a", "objects": [3, 4], "target": 0, "count": {count}}}')
        )
