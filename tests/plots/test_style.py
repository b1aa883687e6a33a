import matplotlib as mpl
import matplotlib.pyplot as plt
import seaborn as sns

from rsa_pyro.plots.style import new_figure, styled


def test_labels_stay_text_and_nothing_global_is_left(tmp_path):
    settings, figures = mpl.rcParams.copy(), plt.get_fignums()
    with styled():
        figure = new_figure(3, 2)
        axes = figure.subplots()
        # As mathtext, these would fail to draw.
        sns.barplot(x=[r"$\nothing$", "$5^$", "$_$"], y=[1, 2, 300], ax=axes)
        axes.set_yscale("log")
    figure.savefig(tmp_path / "figure.png")
    assert not any(label.get_parse_math() for label in axes.get_xticklabels())
    assert {"1", "10", "100"} <= {label.get_text() for label in axes.get_yticklabels()}
    assert (mpl.rcParams.copy(), plt.get_fignums()) == (settings, figures)


def test_pdfs_embed_truetype_fonts(tmp_path):
    figure = new_figure()
    figure.subplots().set_title("α")
    figure.savefig(tmp_path / "figure.pdf")
    assert b"/FontFile2" in (tmp_path / "figure.pdf").read_bytes()
    assert b"/Type3" not in (tmp_path / "figure.pdf").read_bytes()
