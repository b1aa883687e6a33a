import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rsa_pyro.data import files
from rsa_pyro.data.table import as_counts, as_numbers, find_column, locate, read_table
from rsa_pyro.errors import InputError, TooLargeError

CLEAN = "objects,response,count\nred cup|blue cup|jug,red cup,12\nred cup|blue cup|jug,jug,3\ncup|jug|pot,pot,0\n"
EXPECTED = {
    "objects": ["red cup|blue cup|jug", "red cup|blue cup|jug", "cup|jug|pot"],
    "response": ["red cup", "jug", "pot"],
    "count": [12, 3, 0],
}
SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "no-break spaces": CLEAN.replace(" ", "\u00a0"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "capitals": CLEAN.replace("objects,response,count", "Objects ,RESPONSE,Count"),
    "Qualtrics": CLEAN.replace("count\n", "count\nShown,Which?,How often?\n" + '"{""ImportId"":""Q1""}",,\n'),
    "title": "Study 1, pilot\n\n" + CLEAN,
    "padded title": "Response,,\n,,\n" + CLEAN,
    "title with commas": "Cups, jugs, pots\n" + CLEAN.replace(",", ";"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "group names": "Stimulus,Answer,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n \n,,\n"),
    "empty column": CLEAN.replace("\n", ",\n"),
    "joined files": CLEAN.replace("3\n", "3\nobjects,response,count\n"),
    "row names": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
}


@pytest.fixture
def save(tmp_path):
    def save(text, name="trials.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


@pytest.fixture
def save_book(tmp_path):
    def save_book(**sheets):
        book = openpyxl.Workbook(write_only=True)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "trials.xlsx")
        return tmp_path / "trials.xlsx"

    return save_book


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(form, save):
    file = save(SAVED_AS[form])
    assert read_table(file, required=["objects", "response"], counts=["count"])[[*EXPECTED]].to_dict("list") == EXPECTED
    unknown = read_table(file)
    assert unknown[find_column(unknown, "response")].tolist() == EXPECTED["response"]
    assert as_counts(unknown, find_column(unknown, "count")).tolist() == EXPECTED["count"]


@settings(max_examples=150, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    rows=st.lists(st.tuples(*[st.text("ab1 ,;|\t\"'\n", max_size=5).map(lambda text: f"x{text}y")] * 2), min_size=1),
    separator=st.sampled_from(",;\t|"),
    required=st.sampled_from([[], ["word", "thing"]]),
)
def test_reads_back_whatever_csv_writes(rows, separator, required, save):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("word", "thing"), *rows])
    table = read_table(save(text.getvalue()), required=required)
    assert list(table) == ["word", "thing"]
    assert list(table.itertuples(index=False, name=None)) == rows


def test_labels_stay_text(save, save_book):
    labels = ["NA", "None", "007", "<b>", "nan", "1e3", "TRUE", "#1", "total"]
    from_text = save("word\n" + "\n".join(labels))
    for source in (from_text, save_book(one=[["word"], *zip(labels)]), pd.DataFrame({"word": labels})):
        assert read_table(source)["word"].tolist() == labels


def test_spellings_that_look_the_same_are_one_label(save):
    assert list(read_table(save("word\ncaf\u00e9\ncafe\u0301 \n"))["word"].cat.categories) == ["caf\u00e9"]


@pytest.mark.parametrize(
    "text", ["rating\n0,5\n0,25\n", "word;rating\na;0,5\nb;0,25\n", "A, b\nword;rating\na;0,5\nb;0,25"]
)
def test_decimal_commas_are_not_taken_for_separators(text, save):
    assert as_numbers(read_table(save(text)), "rating").tolist() == [0.5, 0.25]


def test_rows_are_numbered_as_a_spreadsheet_shows_them(save):
    table = read_table(save('Title\n\nword,n\n"two\nlines",1\n\nb,2\n' + "c,3\n" * 1200))
    assert [*table.index[:2], table.index[-1]] == [4, 6, 1206]
    again = read_table(table[table["word"] == "b"])
    assert locate(again, again.index[0]) == "trials.csv, row 6"
    assert locate(again.reset_index(drop=True), 0) == "trials.csv, index 0"


def test_mapping_wins_over_a_column_of_our_name(save):
    table = read_table(save("response,Answer\nleft,jug\n"), columns={"response": "answer"})
    assert table.to_dict("list") == {"response (column 1)": ["left"], "response": ["jug"]}


def test_a_repeated_name_never_passes_for_one_column(save):
    assert list(read_table(save("a,b,a\n1,2,3\n"))) == ["a (column 1)", "b", "a (column 3)"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "trials.csv is empty"),
        ("objects,response\n", "no rows of data"),
        ("objects,responses\na,b\n", "no column 'response'.*Did you mean 'responses'"),
        ("response,response,b\n1,2,3\n", "columns 1 and 2 are each named"),
        (CLEAN + "cup,jug,1,5\n", "row 5: '5' stands to the right"),
        ("objects,response\na,b\n" + CLEAN, "row 3: 'count' stands to the right"),
        (CLEAN + "Exported today\n", "row 5: 'Exported today' is one cell"),
        (CLEAN + "Total,,15\n", "row 5 holds the totals"),
        (CLEAN + 'a,"big one,1\na,b,2\na,5" nail,3\n', "row 5: a quotation mark"),
        (CLEAN + 'a,"big one,1\n', "row 5: a quotation mark"),
        (CLEAN.encode() + b"a,caf\xe9,1\n", "line 5: this is not UTF-8"),
        (CLEAN + "a,b,-1\n", "row 5, column 'count': '-1' is not a count"),
        (CLEAN + "a,b,1.5\n", "'1.5' is not a count"),
        (CLEAN + "a,b,1.000\n", "'1.000' could have decimals or thousands"),
        (CLEAN + "a,b,1e30\n", "too large"),
        (CLEAN + "a,b\n", "row 5, column 'count': an empty cell"),
    ],
)
def test_refusals_name_the_cause(content, message, save):
    with pytest.raises(InputError, match=message):
        read_table(save(content), required=["response"], counts=["count"])


def test_what_is_not_a_table(tmp_path, save):
    for source in (tmp_path, tmp_path / "absent.csv", save("x", "a.xls"), save(CLEAN, "a.xlsx"), [1, 2]):
        with pytest.raises(InputError):
            read_table(source)


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        ("\t", ["1.250", "2", "−3", "1e-2", ".5"], [1.25, 2, -3, 0.01, 0.5]),
        ("\t", ["1.250", "2.000"], [1.25, 2]),
        ("\t", ["０．２５", "1"], [0.25, 1]),
        (";", ["1,250", "0,5"], [1.25, 0.5]),
        (";", ["1.250", "1.234,5", "1 234,5"], [1250, 1234.5, 1234.5]),
        ("\t", ["1,250", "1,234.5", "1,000,000"], [1250, 1234.5, 1e6]),
        ("\t", ["1,250", "2"], None),
        ("\t", ["1,250", "0.5"], None),
        ("\t", ["1.250", "0,5"], None),
        (";", ["1.250", "500"], None),
        *[("\t", [cell, "1"], None) for cell in ("inf", "1e999", "NA", "1_0", "50%", "1,2,3", "1.2.3", "12 5")],
    ],
)
def test_numbers(separator, cells, expected, save):
    table = read_table(save(f"word{separator}x\n" + "".join(f"a{separator}{cell}\n" for cell in cells)))
    if expected:
        assert as_numbers(table, "x").tolist() == expected
    else:
        with pytest.raises(InputError, match=r"trials\.csv, row 2, column 'x'"):
            as_numbers(table, "x")


def test_missing_numbers_only_when_allowed(save):
    table = read_table(save("a,x\na,1\nb,\nc,NA\n"))
    np.testing.assert_array_equal(as_numbers(table, "x", missing=True), [1, np.nan, np.nan])


def test_workbooks(save_book):
    rows = [["Pilot"], [], [None, "Word", "n"], [None, 50, 2.0], [], [None, 0.1 + 0.2, 3]]
    table = read_table(save_book(notes=[["Read me"], ["Thanks"]], data=rows), required=["word"], counts=["n"])
    assert table.to_dict("list") == {"word": ["50", "0.3"], "n": [2, 3]}
    assert locate(table, table.index[1]) == "trials.xlsx, sheet 'data', row 6"
    both = save_book(first=rows, second=[["word", "n"], ["b", 1]])
    with pytest.raises(InputError, match="several sheets"):
        read_table(both, required=["word", "n"])
    assert read_table(both, sheet="second")["word"].tolist() == ["b"]


def test_a_dataframe_is_tidied_and_left_unchanged():
    columns = {"Word ": [" a", None, None], "pair": [(1, 2), (3, 4), None], "n": [1, 2.5, np.nan]}
    given = pd.DataFrame(columns, index=[7, 7, 9])
    table = read_table(given, required=["word"])
    assert table.to_dict("list") == {"word": ["a", ""], "pair": [(1, 2), (3, 4)], "n": [1, 2.5]}
    pd.testing.assert_frame_equal(given, pd.DataFrame(columns, index=[7, 7, 9]))
    with pytest.raises(InputError, match="the DataFrame, index 7, column 'n'"):
        as_counts(table, "n")


def test_counts_made_by_groupby_keep_their_labels(save):
    for trials in (pd.DataFrame({"word": ["a", "a", "b"], "x": 1}), read_table(save("word,x\na,1\na,1\nb,1\n"))):
        counted = trials.groupby("word", observed=True).count()
        counted.attrs = trials.attrs
        assert read_table(counted, required=["word"]).to_dict("list") == {"word": ["a", "b"], "x": [2, 1]}


def test_the_question_texts_of_a_qualtrics_workbook_are_no_data():
    rows = [["Start Date", "Response ID", "How likely?"], ["2026-02-03", "R_1", "0.5"]]
    table = read_table(pd.DataFrame(rows, columns=["StartDate", "ResponseId", "Q1"]), numbers=["Q1"])
    assert table["Q1"].to_dict() == {1: 0.5}


def test_size_limits(save, save_book, monkeypatch):
    with (huge := save("")).open("wb") as file:
        file.truncate(files.MOST_BYTES + 1)
    with pytest.raises(TooLargeError, match="the limit is 500 MB"):
        read_table(huge)
    with pytest.raises(TooLargeError, match="cells"):
        read_table(save(",".join(f"c{n}" for n in range(1000)) + "\n" * 200_000))
    book = save_book(one=[["word"], *[["a"]] * 1000])
    monkeypatch.setattr(files, "MOST_BYTES", book.stat().st_size)
    with pytest.raises(TooLargeError, match="unpacked"):
        read_table(book)
