"""Labels in memory: names, numbers, columns of one value, and one-hot rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from afield._errors import UserError
from afield._readers.notebook.arrays import is_tensor


def plain(value: Any) -> Any:
    """An array or a tensor as Python's own numbers and lists."""
    return value.tolist() if isinstance(value, np.ndarray) or is_tensor(value) else value


def is_label(value: Any) -> bool:
    """A name, a number, a row of them, or nothing."""
    if isinstance(value, np.ndarray) or is_tensor(value):
        return bool(value.ndim <= 1)
    if isinstance(value, list | tuple):
        return all(_is_scalar(plain(one)) for one in value)
    return _is_scalar(value)


def is_row(label: Any) -> bool:
    return isinstance(label := plain(label), list | tuple) and len(label) > 1


def label_of(value: Any, names: Sequence[str] = ()) -> Any:
    """As a table's cell holds it. `names` are what the numbers from 0 up stand for."""
    if not is_label(value):
        shape = f" with the shape {tuple(value.shape)}" if hasattr(value, "shape") else ""
        raise UserError(
            f"A {type(value).__name__}{shape} is no label. Give each image one name or number."
        )
    if not isinstance(value := plain(value), list | tuple):
        return named(value, names)
    row = [plain(one) for one in value]
    if len(row) > 1 and not any(isinstance(one, str) for one in row):
        if not set(row) <= {0, 1}:
            raise UserError(
                f"A label is a row of {len(row):,} numbers that are not all 0 or 1. Give each"
                " image one class, as labels.argmax(1) does with probabilities. Give tags with"
                " missing cells as a DataFrame."
            )
        row = [index for index, is_on in enumerate(row) if is_on]
    return named(row[0] if len(row) == 1 else row, names)


def named(value: Any, names: Sequence[str]) -> Any:
    """Where classes have names, -1 is how a data set says that an image has no label."""
    if isinstance(value := plain(value), list):
        return [named(one, names) for one in value]
    value = value.item() if isinstance(value, np.generic) else value
    if not names or not isinstance(value, int | float) or value != value:
        return value
    if value not in range(-1, len(names)):
        raise UserError(
            f"The data set has the label {value}, and names only {len(names):,} classes. Number"
            " its labels from 0, in the order of the names."
        )
    return None if value == -1 else names[int(value)]


def _is_scalar(value: object) -> bool:
    return value is None or np.isscalar(value) or type(value).__name__ == "NAType"
