"""How a task reads labels that are no classes. Each label stays a text, in one spelling."""

import os
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Protocol

from afield._errors import UserError
from afield._store.run_folder import TO_LABEL, TO_TEACH

if TYPE_CHECKING:
    from afield._readers.columns.picker import Picker
    from afield._readers.records import Reading


class LabelKind(Protocol):
    """`known` are the names of a model's outputs. The sources are read without them."""

    def cells(
        self, picker: "Picker", asked: str | None, known: Collection[str], reading: "Reading"
    ) -> list[str | None] | None:
        """Each row's label as it is written, if the table has labels."""

    def settle(self, readings: Sequence["Reading"], known: Sequence[str]) -> list[str]:
        """Gives each image one record and each label its spelling. Returns the outputs' names."""

    def typed(self, text: str, known: Sequence[str]) -> str:
        """One label, as a person gave it on the page."""

    def names_in(self, label: str, known: Sequence[str] = ()) -> list[str]:
        """The outputs that it is an example of."""


class OtherTask(UserError):
    """The labels are no classes, and leave no doubt which task they are for."""

    def __init__(self, message: str, task: str) -> None:
        super().__init__(message)
        self.task = task


def is_a_list_to_fill(path: str) -> bool:
    """Also a copy of one, such as `to-label (1).csv`."""
    stems = tuple(os.path.splitext(name)[0] for name in (TO_LABEL, TO_TEACH))
    return os.path.basename(path).lower().startswith(stems)
