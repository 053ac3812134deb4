"""The errors that reach a user as one message."""

import difflib
from collections.abc import Iterable

# A launched rank leaves its message in the file that this variable names, so that the user gets
# one message and not one from each.
MESSAGE_FILE = "AFIELD_MESSAGE_FILE"


class UserError(Exception):
    """Something in your input needs mending, and the message says what and how.

    Example:
        >>> try:
        ...     afield.load("no/such/run")
        ... except afield.UserError as error:
        ...     advice = str(error)
    """


class RunError(Exception):
    """A run stopped for a known cause outside your input, such as a full disk.

    Example:
        >>> try:
        ...     run = afield.resume("runs/lima")
        ... except afield.RunError as error:
        ...     print(f"The run stopped again: {error}")
    """


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or all of them if none is near."""
    known = sorted(choices)
    nearest = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {first_few(known, 40)}."


def first_few(items: Iterable[object], most: int = 5) -> str:
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def missing_extra(feature: str, extra: str) -> UserError:
    return UserError(
        f"{feature} needs more packages. In afield's folder, run: pip install '.[{extra}]'"
    )


def first_line(error: Exception) -> str:
    """Of another library's error, to go in brackets in a message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200].rstrip(".")
