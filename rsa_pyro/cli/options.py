"""Options that several commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rsa_pyro.options import LARGEST_SEED

if TYPE_CHECKING:
    from rsa_pyro.suite.lookup import Settings

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def stacked(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def pairs(flag: str, name: str, metavar: str, help: str, convert: Callable[[str], Any] = str) -> Decorator:
    """A repeatable NAME=VALUE option, which arrives as a dict."""

    def parse(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
        parsed = {}
        for text in texts:
            key, equals, value = (part.strip() for part in text.partition("="))
            if key in parsed:
                raise click.BadParameter(f"{key!r} is given twice.")
            try:
                if not (key and equals and value):
                    raise ValueError
                parsed[key] = convert(value)
            except ValueError:
                raise click.BadParameter(f"{text!r} is not of the form {metavar}.") from None
        return parsed

    return click.option(flag, name, multiple=True, metavar=metavar, callback=parse, help=help)


def one_of(*values: str) -> dict[str, Any]:
    """The settings of an option that takes one of these words, by default the first."""
    return {"type": click.Choice(values, case_sensitive=False), "default": values[0]}


def literal(text: str) -> Any:
    """A number, true or false, or a list or mapping in JSON; anything else is text."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def out_folder(help: str = "Folder for the results.", *, required: bool = True) -> Decorator:
    return stacked(
        click.option("--out", type=click.Path(path_type=Path), required=required, metavar="DIR", help=help),
        click.option("--force", is_flag=True, help="Replace earlier results in DIR."),
    )


seed_option = click.option(
    "--seed", type=click.IntRange(0, LARGEST_SEED), default=0, metavar="S", help="The same seed gives the same result."
)
column_option = pairs("--column", "columns", "NAME=COLUMN", "The table's own name for a column. Repeatable.")
vary_option = pairs("--vary", "vary", "NAME=COLUMN", "Let a parameter differ, as in alpha=participant. Repeatable.")
skip_empty_option = click.option(
    "--skip-empty", is_flag=True, help="Leave out trials with no response, such as timeouts, and say how many."
)
model_options = stacked(
    click.argument("model"),
    click.argument("data", required=False),
    pairs("--table", "tables", "NAME=FILE", "A further input table, such as elicited priors. Repeatable."),
    column_option,
    pairs("--prior", "priors", "NAME=PRIOR", "Another prior, as in 'alpha=Uniform(0,10)'. Repeatable."),
    pairs("--fix", "fix", "NAME=NUMBER", "Hold a parameter at a value, as in lapse=0. Repeatable.", float),
    click.option("--variant", "variants", metavar="A,B", help="Named variants of the model, or 'all'."),
    pairs("--set", "options", "OPTION=VALUE", "An option of a ready-made model. Repeatable.", literal),
    pairs(
        "--cost",
        "cost",
        "NAME=WORD|WORD",
        "reference-game: give these words a cost parameter. Repeatable.",
        lambda text: text.split("|"),
    ),
    click.option("--depth", type=int, help="reference-game: the level of reasoning.  [default: 1]"),
)


def settings_from(asked: dict[str, Any]) -> "Settings":
    """The values of `model_options`."""
    from rsa_pyro.suite.lookup import Settings

    shortcuts = {name: value for name in ("cost", "depth") if (value := asked.pop(name)) not in (None, {})}
    shortcuts |= {"skip_empty": True} if asked.pop("skip_empty", False) else {}
    return Settings(**asked | {"options": asked["options"] | shortcuts})
