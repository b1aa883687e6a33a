import pandas as pd
import pytest

from rsa_pyro import InputError, neural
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
