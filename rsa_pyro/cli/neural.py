"""`rsa-pyro neural`."""

import shutil
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rsa_pyro.cli.options import one_of, out_folder, seed_option
from rsa_pyro.data.text import counted
from rsa_pyro.errors import InputError

if TYPE_CHECKING:
    from rsa_pyro.neural import Corpus, FeatureTable

PROGRESS = "unfinished-training"
_PATH = click.Path(path_type=Path)
# An object such as "-0.5 1.2" is not an option.
_WITH_OBJECTS = {"ignore_unknown_options": True}
_model = click.argument("model", type=_PATH)
_objects = click.argument("objects", nargs=-1, required=True)
_features = click.option("--features", type=_PATH, metavar="TABLE", help="Features of named objects, a row for each.")


@click.group()
def neural() -> None:
    """Learn meanings from a corpus, and use them to listen and speak.

    \b
    CORPUS is JSON Lines, or a table such as this; or "colors" for Monroe et al. (2017).
      utterance,objects,target
      the dark blue one,navy|skyblue|#d62728,0

    An object is a CSS colour, several colours or numbers with spaces between them, or a name in the table given as
    --features. Positions count from 0. MODEL is the folder that "train" wrote.
    """


@neural.command()
@click.argument("corpus")
@click.option("--level", **one_of("L1", "L0"), help="The listener that is trained: pragmatic or literal.")
@click.option("--meaning", **one_of("factored", "conditioned"), help="The network.")
@click.option("--from", "start", type=_PATH, metavar="MODEL", help="Fine-tune this model's meaning instead.")
@click.option("--alternatives", **one_of("speaker", "smc", "observed"), help="What else could have been said.")
@click.option("--alpha", default=8.0, metavar="A", help="Rationality of the speaker whom L1 imagines.")
@click.option("--objective", **one_of("likelihood", "reward"), help="Learn from the target, or from success alone.")
@click.option("--shrinkage", default=0.03, metavar="X", help="Penalty that keeps meanings from saturating.")
@click.option("--unit", type=click.Choice(["word", "character"]), show_default="word", help="What the networks read.")
@click.option("--word-vectors", type=_PATH, metavar="FILE", help="Pretrained vectors in GloVe's text format.")
@click.option(
    "--dropout",
    type=click.FloatRange(0, 1, max_open=True),
    metavar="P",
    show_default="0",
    help="In the factored meaning.",
)
@_features
@click.option("--steps", type=int, metavar="N", show_default="8 epochs, and at least 200")
@click.option("--batch-size", default=128, metavar="N")
@click.option("--lr", default=0.005, metavar="X", help="Learning rate.")
@seed_option
@out_folder("Folder for the model and its report.")
def train(*, corpus: str, features: Path | None, out: Path, force: bool, **settings: Any) -> None:
    """Train a listener and a speaker on CORPUS.

    If it has a split column, they learn from train, dev chooses the checkpoint, and test is left alone. After an
    interruption, the same command resumes.
    """
    from rsa_pyro import neural
    from rsa_pyro.neural.scores import overlap
    from rsa_pyro.report.folder import results_folder, write_csv
    from rsa_pyro.report.terminal import print_table, progress_bar, say, warn

    options = {name: value for name, value in settings.items() if value is not None}
    schedule = neural.Schedule(options.pop("steps", None), options.pop("batch_size"), options.pop("lr"))
    if start := options.pop("start", None):
        options["meaning"] = _load(start, "listener", features)
        settings["meaning"] = None
    checkpoint = out.expanduser() / PROGRESS
    names = ["listener.safetensors", "speaker.safetensors", "summary.csv", "report.html"]
    with results_folder(out, force=force, writes=names) as staged:
        rounds = _read(corpus, features)
        splits = set(rounds.info.get("split", ()))
        training = rounds.split("train") if splits else rounds
        training, held = (training, rounds.split("dev")) if "dev" in splits else training.hold_out(seed=options["seed"])
        if checkpoint.exists():
            say(f"Resuming from {checkpoint}, as far as the data and settings are the same.")
        with progress_bar() as progress:
            # More rounds than this would slow every check, and hardly change the choice.
            validation = held.sample(min(len(held), 2000))
            shared: dict[str, Any] = {"validation": validation, "checkpoint": checkpoint, "progress": progress}
            listener = neural.train(training, schedule=schedule, **options, **shared)
            speaker = getattr(listener.alternatives, "speaker", None) or neural.train_speaker(
                training, unit=options.get("unit", "word"), seed=options["seed"], **shared
            )
            summary = listener.evaluate(held, by=_grouping(held), seed=options["seed"], progress=progress)
        from rsa_pyro.report.neural import training_page

        neural.save(listener, staged / "listener.safetensors")
        neural.save(speaker, staged / "speaker.safetensors")
        write_csv(summary, staged / "summary.csv")
        facts = {"corpus": corpus, "features": features, **settings, "steps": listener.history[-1]["step"]}
        shown = {name.replace("_", " "): value for name, value in facts.items() if value is not None}
        training_page(listener, training, summary, shown).write(staged / "report.html")
    shutil.rmtree(checkpoint, ignore_errors=True)
    caution = overlap(summary)
    print_table(summary, title=f"Accuracy on the {'' if caution else 'held-out '}rounds that chose the checkpoint")
    if held is training:
        say("The corpus has too few distinct rounds to spare any, so training used them all.")
    if caution:
        warn(caution)
    say(f"Report: {out / 'report.html'}")


@neural.command()
@_model
@click.argument("corpus")
@click.option(
    "--split",
    type=click.Choice(["train", "dev", "test"], case_sensitive=False),
    show_default="dev, or else test, or else every round",
)
@click.option("--by", metavar="COLUMN", show_default="condition, if there is one", help="Break the accuracy down.")
@click.option("--draws", default=1, metavar="N", help="Sets of alternatives over which L1 is averaged.")
@_features
@seed_option
@out_folder("Folder for summary.csv and each round's predictions.csv.", required=False)
def evaluate(
    *,
    model: Path,
    corpus: str,
    split: str | None,
    by: str | None,
    features: Path | None,
    out: Path | None,
    force: bool,
    **options: Any,
) -> None:
    """Score MODEL's literal and pragmatic listeners on CORPUS."""
    from rsa_pyro.data.table import find_column
    from rsa_pyro.neural.scores import accuracies, described, overlap
    from rsa_pyro.report.folder import results_folder, write_csv
    from rsa_pyro.report.terminal import print_table, progress_bar, warn

    with (
        results_folder(out, force=force, writes=["summary.csv", "predictions.csv"]) if out else nullcontext() as staged
    ):
        listener, rounds = _load(model, "listener", features), _read(corpus, features)
        split = split or next((name for name in ("dev", "test") if name in set(rounds.info.get("split", ()))), None)
        rounds = rounds.split(split) if split else rounds
        by = str(find_column(rounds.info, by) or by) if by else _grouping(rounds)
        groups = rounds.column(by) if by else None
        with progress_bar() as progress:
            predictions = listener.predict(rounds, progress=progress, **options)
        summary = accuracies(predictions, groups)
        if staged:
            write_csv(summary, staged / "summary.csv")
            write_csv(described(predictions, rounds, groups), staged / "predictions.csv")
    print_table(summary, title=f"Accuracy on the {split} split" if split else "Accuracy", digits=4)
    if caution := overlap(summary):
        warn(caution)
    if unknown := sum(bool(listener.unknown_words(text)) for text in rounds.utterances):
        warn(f"The model does not know a word in {unknown:,} of {counted(len(rounds), 'utterance')}.")


@neural.command(context_settings=_WITH_OBJECTS)
@_model
@click.argument("utterance")
@_objects
@_features
@seed_option
def interpret(model: Path, utterance: str, objects: tuple[str, ...], features: Path | None, seed: int) -> None:
    """Which of the OBJECTS does UTTERANCE mean?

    \b
    rsa-pyro neural interpret MODEL "the darker blue" navy skyblue "#d62728"
    """
    from rsa_pyro.report.terminal import print_table, warn

    listener = _load(model, "listener", features)
    print_table(listener.interpret(utterance, _listed(objects), seed=seed))
    if unknown := listener.unknown_words(utterance):
        warn(f"The model does not know {', '.join(map(repr, unknown))}, and reads all unknown words alike.")


@neural.command(context_settings=_WITH_OBJECTS)
@_model
@_objects
@click.option("--target", default="0", metavar="T", help="Its position from 0, or the object itself.")
@click.option("--alpha", default=5.0, metavar="A", help="Weight on being informative; 0 ignores the other objects.")
@click.option("--method", **one_of("greedy", "beam", "sample"))
@click.option("--beam", default=10, metavar="N", help="Hypotheses kept by beam search.")
@click.option("--update", **one_of("L0", "L1", "none"), help="Whose posterior becomes the belief after each symbol.")
@_features
@seed_option
def describe(
    *,
    model: Path,
    objects: tuple[str, ...],
    target: str,
    alpha: float,
    update: str,
    features: Path | None,
    **options: Any,
) -> None:
    """Describe one of the OBJECTS, a word or character at a time.

    \b
    rsa-pyro neural describe MODEL navy skyblue "#d62728" --target navy
    """
    from rsa_pyro.neural import IncrementalSpeaker
    from rsa_pyro.neural.reading import position_in
    from rsa_pyro.report.terminal import say, warn

    speaker = IncrementalSpeaker(_load(model, "speaker", features), alpha, update)
    context = _listed(objects)
    said = speaker.describe_all([context], [position_in(context, target, "The target")], **options).iloc[0]
    say(said["utterance"])
    if not said["finished"]:
        warn(f"The description was cut off after {speaker.model.max_length} symbols. Try --method beam.")


def _listed(objects: tuple[str, ...]) -> list[str]:
    """Objects may also be written as in a table, with | between them."""
    return [each.strip() for argument in objects for each in argument.split("|")]


def _encoder(features: Path | None) -> "FeatureTable | None":
    from rsa_pyro.neural import FeatureTable

    return FeatureTable(features) if features else None


def _read(corpus: str, features: Path | None) -> "Corpus":
    from rsa_pyro.neural import color_corpus, grid_corpus, read_corpus

    published = {"colors": color_corpus, "colours": color_corpus, "grids": grid_corpus}
    if corpus in published and not Path(corpus).is_file():
        return published[corpus]()
    return read_corpus(corpus, encoder=_encoder(features))


def _load(model: Path, role: str, features: Path | None) -> Any:
    from rsa_pyro.neural import NeuralListener, load

    model = model.expanduser()
    file = model / f"{role}.safetensors" if model.is_dir() else model
    if not file.exists() and (model / PROGRESS).exists():
        raise InputError(f"Training in {model} has not finished. Repeat its command to resume it.")
    loaded = load(file, encoder=_encoder(features))
    if isinstance(loaded, NeuralListener) != (role == "listener"):
        raise InputError(f"{model} does not hold a {role}. Give the folder that 'rsa-pyro neural train' wrote.")
    return loaded


def _grouping(corpus: "Corpus") -> str | None:
    return "condition" if "condition" in corpus.info else None
