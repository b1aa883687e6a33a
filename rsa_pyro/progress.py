"""How a long job says how far it has come."""

from collections.abc import Callable

Progress = Callable[[str, float, float], None]
"""Called with the name of the stage, the work done in it, and its total."""
