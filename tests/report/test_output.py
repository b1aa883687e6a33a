import re

import pandas as pd

from rsa_pyro.plots.style import new_figure
from rsa_pyro.report.page import Page
from rsa_pyro.report.terminal import print_table, progress_bar


def test_a_page_escapes_every_text_and_needs_no_other_file():
    text = '"><script>'
    page = Page(text, text)
    for _ in range(3):
        section = page.section(text).paragraph(text).warning(text).code(text).facts({text: text})
    section.table(pd.DataFrame({text: [text]}, index=[text]), text).figure(new_figure(1, 1), text)
    html = page.html()
    assert "<script" not in html
    assert "<td>&#34;&gt;&lt;script&gt;</td>" in html
    assert set(re.findall(r'(?:src|href)="(data:|#|[^"]*)', html)) == {"data:", "#"}


def test_a_page_says_when_it_cuts_a_table():
    page = Page("Title")
    page.section("Long").table(pd.DataFrame({"n": range(501)}))
    assert "The first 500 of 501 rows" in page.html()


def test_the_terminal_shows_text_and_numbers_as_they_are(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    frame = pd.DataFrame({"[/b]": ["[red]a :smile:", "\x1b[2J"], "p": [1e-9, 0.25], "ess": [4012.0, None]})
    print_table(frame.set_axis(pd.Index(["alpha", "lapse"], name="parameter")), title="[/title]")
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("[/title]", "[/b]", "[red]a :smile:", "1e-09", "0.250", "4012", "lapse"))
    assert "\x1b[2J" not in printed


def test_progress_is_drawn_only_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    for is_terminal in (0, 1):
        monkeypatch.setenv("TTY_COMPATIBLE", str(is_terminal))
        with progress_bar() as progress:
            progress("[/fit]", 1, 2)
        assert ("[/fit]" in capsys.readouterr().err) == is_terminal


def test_a_character_with_no_font_is_explained_once_and_not_warned_of(recwarn):
    figure = new_figure(2, 2)
    figure.subplots().set_title("\U000f0000\U000f0001")
    page = Page("Title")
    page.section("Figure").figure(figure, "Its caption.")
    assert page.sections[0].blocks[0]["caption"].count("no installed font") == 1
    assert not recwarn.list
