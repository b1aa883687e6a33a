"""The `rsa-pyro` command. Command modules import heavy libraries inside their function, so help stays instant."""

import atexit
import gc
import signal
from importlib import import_module
from typing import Any

import click

from rsa_pyro.errors import InputError, RSAError

# Command name -> "module:attribute" within this package, in the order that help lists them.
COMMANDS: dict[str, str] = {
    "learn": "learn:learn",
    "neural": "neural:neural",
    # One line per command.
    "fit": "fit:fit",
    "compare": "fit:compare",
    "predict": "fit:predict",
    "simulate": "planning:simulate",
    "recover": "planning:recover",
    "design": "planning:design",
    "sweep": "sweep:sweep",
}
INTERRUPTED = 128 + signal.SIGINT


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as a process. Searching the libraries' million objects for garbage would take over a second."""
        gc.set_threshold(10_000, 10, 100)
        atexit.register(gc.freeze)
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, attribute = COMMANDS[cmd_name].split(":")
        return getattr(import_module(f"{__name__}.{module}"), attribute)

    def invoke(self, ctx: click.Context) -> Any:
        # A scheduler's request to stop then unwinds, and cleans up, as Ctrl-C does.
        earlier_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except RSAError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)
        except (MemoryError, RuntimeError) as error:
            # torch has no class for running out of a CPU's memory.
            if isinstance(error, RuntimeError) and "can't allocate memory" not in str(error):
                raise
            click.echo("Error: Memory ran out. Use a smaller job, or allow this one more memory.", err=True)
            ctx.exit(1)
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(INTERRUPTED)
        finally:
            signal.signal(signal.SIGTERM, earlier_handler)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="rsa-pyro", prog_name="rsa-pyro")
def main() -> None:
    """Rational Speech Act models: fit them to data, compare them, and let them learn."""
