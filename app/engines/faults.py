"""How engines word what is wrong with a model's files."""

from collections.abc import Collection
from pathlib import Path

from app.errors import BadInput, Unavailable


def reason_of(error: Exception) -> str:
    """A library's message, which may be empty or pages long, as part of one line."""
    return " ".join(str(error).split())[:300] or type(error).__name__


def cannot_load(library: str, path: Path | str, error: Exception) -> Unavailable:
    return Unavailable(f"{library} cannot load {path}: {reason_of(error)}", "model_damaged")


def unusable_config(folder: Path, error: Exception) -> BadInput:
    return BadInput(f"{folder}/config.json cannot be used: {reason_of(error)}", "model_damaged")


def bad_tensors(path: Path | str, names: Collection[str], fault: str) -> BadInput:
    """`fault` is said of the first, as in "is missing"."""
    more = f", and so for {len(names) - 1} more" * (len(names) > 1)
    return BadInput(f"In {path}, the tensor '{min(names)}' {fault}{more}.", "model_damaged")
