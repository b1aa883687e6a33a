"""Objects as features: colours in CIELAB, grids of colours, vectors, or whatever an encoder makes of them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import ImageColor
from skimage import color
from torch import Tensor

from rsa_pyro.data.memory import require_memory
from rsa_pyro.data.text import counted
from rsa_pyro.errors import InputError, TooLargeError

Encoder = Callable[[Any], Any]
"""Turns a list of objects into an array or tensor with a row of features for each."""
MOST_OBJECTS = 100
_PART = re.compile(r"\w+\([^)]*\)|\S+")


@dataclass(frozen=True)
class Space:
    """What one object is. Its shape is (features,) or, for a grid of cells, (parts, features)."""

    is_color: bool
    shape: Sequence[int]
    names: Sequence[str] = ()
    """Those of the features, if they come from a table."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))
        object.__setattr__(self, "names", tuple(self.names))

    @property
    def part(self) -> Space:
        return Space(self.is_color, self.shape[-1:], self.names)

    @property
    def parts(self) -> int:
        return self.shape[0] if len(self.shape) > 1 else 1

    def __str__(self) -> str:
        one = "colour" if self.is_color else f"{self.shape[-1]}-number vector"
        if self.names:
            return f"a row of a table with {counted(len(self.names), 'feature')}"
        return f"a grid of {self.parts} {one}s" if len(self.shape) > 1 else f"a {one}"

    def require(self, given: Space, owner: str) -> None:
        if self.names and given.names and (differing := sorted(set(self.names) ^ set(given.names))):
            faults = [f"{name!r} is {'missing' if name in self.names else 'new'}" for name in differing]
            raise InputError(
                f"{owner} was trained on other features than this table's: {', '.join(faults[:10])}"
                f"{', and more' if faults[10:] else ''}. Give the table the columns that it had in training."
            )
        if given != self:
            raise InputError(
                f"{owner} takes each object as {self}, but was given {given}. "
                "Write the objects as in training, with the same encoder or table of features."
            )


@dataclass(frozen=True)
class Objects:
    """A collection of encoded objects, with features of shape (objects, *space.shape)."""

    features: Tensor
    space: Space

    def __len__(self) -> int:
        return len(self.features)


@dataclass(frozen=True)
class Contexts:
    """Sets of objects, padded to the largest: features (contexts, objects, ...) and `present` (contexts, objects)."""

    features: Tensor
    present: Tensor
    space: Space

    @staticmethod
    def of(objects: Objects, present: Tensor) -> Contexts:
        size = present.numel() * objects.features[0].numel() * 4
        require_memory(size, f"Padding {len(present):,} contexts to the largest", "Split the corpus by context size.")
        features = objects.features.new_zeros(*present.shape, *objects.space.shape)
        features[present] = objects.features
        return Contexts(features, present, objects.space)

    @property
    def objects(self) -> Objects:
        """The objects of all contexts, one after another."""
        return Objects(self.features[self.present], self.space)

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: Any) -> Contexts:
        return Contexts(self.features[rows], self.present[rows], self.space)


def hsl_colors(hsl: Any) -> Objects:
    """Colours or grids of them, from an array whose last axis is hue (0-360), saturation and lightness (0-100)."""
    hue, saturation, lightness = np.moveaxis(np.asarray(hsl, dtype=float) / [360, 100, 100], -1, 0)
    value = lightness + saturation * np.minimum(lightness, 1 - lightness)
    hsv = np.stack([hue % 1, 2 * (value - lightness) / np.where(value > 0, value, 1), value], axis=-1)
    return _rgb_colors(color.hsv2rgb(hsv))


def _rgb_colors(rgb: np.ndarray) -> Objects:
    return Objects(torch.tensor(color.rgb2lab(rgb), dtype=torch.float32), Space(True, rgb.shape[1:]))


def encode_objects(
    objects: Objects | Sequence[Any] | Tensor,
    encoder: Encoder | None = None,
    where: Callable[[int], str] = "Object {}".format,
) -> Objects:
    """Encode CSS colours (`#1f77b4`, `teal`, `hsl(226, 81%, 50%)`), lists of them, or lists of numbers."""
    if isinstance(objects, Objects):
        return objects
    if isinstance(objects, str) or not len(objects):
        raise InputError(f"The objects must be a list with at least one object, not {objects!r:.60}.")
    if encoder is not None:
        with torch.no_grad():
            values = torch.as_tensor(encoder(objects))
        if values.ndim not in (2, 3) or len(values) != len(objects):
            raise InputError(
                f"The encoder gave shape {tuple(values.shape)} for {len(objects)} objects. Return a row for each."
            )
    elif isinstance(objects, Tensor | np.ndarray) and objects.ndim in (2, 3) and str(objects.dtype)[0] not in "<o":
        values = torch.as_tensor(objects)
    else:
        space, numbers = _parse_all(objects, where)
        if space.is_color:
            return _rgb_colors(numbers)
        values = torch.from_numpy(numbers)
    features = values.detach().to("cpu", torch.float32)
    if len(wrong := (~features.isfinite()).flatten(1).any(1).nonzero()):
        raise InputError(f"{where(int(wrong[0]))} has a feature that is missing or infinite. Give finite numbers.")
    return Objects(features, Space(False, features.shape[1:], getattr(encoder, "feature_names", ())))


def _parse_all(objects: Any, where: Callable[[int], str]) -> tuple[Space, np.ndarray]:
    spaces, rows = [], []
    for position, written in enumerate(objects):
        try:
            is_color, numbers = _parse(written)
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(
                f"{where(position)}, {written!r:.60}, is neither a colour (#1f77b4, teal, rgb(31, 119, 180), "
                "hsl(205, 71%, 41%)) nor numbers with decimal points and spaces between them (0.5 1.2). "
                "Objects with names need a table of features or an encoder."
            ) from error
        spaces.append(Space(is_color, numbers.shape))
        rows.append(numbers)
        if spaces[-1] != spaces[0]:
            raise InputError(
                f"{where(position)} is {spaces[-1]}, but the first object is {spaces[0]}. Write all objects alike."
            )
    return spaces[0], np.stack(rows)


def _parse(written: Any) -> tuple[bool, np.ndarray]:
    """Whether this is a colour or a grid of them, and its RGB values or else its numbers."""
    if isinstance(written, str):
        written = json.loads(written) if written.lstrip().startswith("[") else _PART.findall(written)
    with suppress(ValueError):
        numbers = np.atleast_1d(np.asarray(written, dtype=float))
        if numbers.size and numbers.ndim <= 2:
            return False, numbers
    rgb = np.array([ImageColor.getrgb(str(part)) for part in written]) / 255
    if rgb.shape[1:] != (3,) or rgb.max() > 1:
        raise ValueError("not an opaque colour")
    return True, rgb[0] if len(rgb) == 1 else rgb


def flatten_contexts(
    contexts: Sequence[Sequence[Any]], where: Callable[[int], str] = "Context {}".format
) -> tuple[list[Any], Tensor]:
    """All objects in one list, and which places of a (contexts, largest) layout they fill."""
    if not len(contexts):
        raise InputError("There are no contexts. Give at least one list of objects.")
    for row, context in enumerate(contexts):
        if isinstance(context, str | dict) or not hasattr(context, "__len__") or len(context) < 2:
            raise InputError(
                f"{where(row)} needs a list of two or more objects (in a table, with | between them), "
                f"not {context!r:.60}."
            )
        if len(context) > MOST_OBJECTS:
            raise TooLargeError(
                f"{where(row)} has {len(context):,} objects; the limit is {MOST_OBJECTS}. "
                "To search a large collection, use best_exemplars."
            )
    sizes = torch.tensor([len(context) for context in contexts])
    return [each for context in contexts for each in context], torch.arange(int(sizes.max())) < sizes[:, None]


def encode_contexts(
    contexts: Contexts | Sequence[Sequence[Any]],
    encoder: Encoder | None = None,
    where: Callable[[int], str] = "Context {}".format,
) -> Contexts:
    if isinstance(contexts, Contexts):
        return contexts
    objects, present = flatten_contexts(contexts, where)

    def place(position: int) -> str:
        row, column = present.nonzero()[position].tolist()
        return f"{where(row)}: object {column}"

    return Contexts.of(encode_objects(objects, encoder, place), present)


def checked_positions(
    positions: Any, present: Tensor, what: str = "target", where: Callable[[int], str] = "Context {}".format
) -> Tensor:
    """One position in each context, counted from 0."""
    positions = positions.tolist() if hasattr(positions, "tolist") else list(positions)
    if len(positions) != len(present):
        raise InputError(f"There are {len(present):,} contexts, but {len(positions):,} of {what}. Give one for each.")
    for row, (position, size) in enumerate(zip(positions, present.sum(1).tolist(), strict=True)):
        if isinstance(position, bool) or position not in range(size):
            raise InputError(
                f"{where(row)}: the {what} is {position!r:.60}, which is not among its {size} objects. "
                f"Give a position from 0 to {size - 1}; the first object is 0."
            )
    return torch.tensor(positions).long()
