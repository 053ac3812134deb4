"""Telling which columns of a table hold the image, label, domain, split and group."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Collection

from afield._data import column_names as known
from afield._data.finder import Finder
from afield._data.records import (
    Columns,
    Reading,
    Record,
    Split,
    as_text,
    class_key,
    is_image_name,
    number_key,
    split_in,
)
from afield._data.tables import SEVERAL, Table, cell_text
from afield._errors import UserError, first_few, suggest

_PROBED = 40  # cells of a column that are tried as images
_INERT = re.compile(r"'\s*[=+\-@]")  # as afield keeps a label from being a formula
_ONES, _ZEROS = {"1", "1.0", "true", "yes"}, {"0", "0.0", "false", "no", ""}
_FLAGS = _ONES | _ZEROS
_LEAST_GROUPS = 3


class NoImageColumn(UserError):
    """The file may be a table of something else."""


def read_table(
    table: Table,
    finder: Finder,
    chosen: Columns,
    classes: Collection[str],
    labels: bool,
    domain: str,
    split: Split | None = None,
) -> Reading:
    """Its records, with their paths as written. `domain` and `split` hold where it gives none."""
    reading = Reading(str(table.file), "a table", [], is_table=True)
    if not any(table.columns):
        return reading
    chooser = _Chooser(table, chosen, {_key(name) for name in classes}, reading)
    paths = table.columns[chooser.images(finder)]
    if "" in paths:
        raise UserError(
            f"{table.place(paths.index(''))}: the path is empty. Fill it in or remove the row."
        )
    domains, splits, groups = chooser.domains(domain), chooser.splits(split), chooser.groups()
    try:
        given = chooser.labels(paths)
    except UserError:
        if labels:
            raise
        given = [None] * len(paths)
    rows = zip(paths, given, domains, splits, groups, strict=True)
    reading.records = [Record(*row) for row in rows]  # type: ignore[arg-type]
    if labels:
        reading.records = [record for record in reading.records if record.split != _OTHER]
        if chooser.named(known.ANNOTATOR):  # a row for each person who agrees
            reading.records = list(dict.fromkeys(reading.records))
        chooser.point_out_groups(given)
    else:
        reading.records = [
            r._replace(split=None) if r.split == _OTHER else r for r in reading.records
        ]
        reading.notes.clear()
    reading.layout = f"a table with {', '.join(chooser.used)}"
    return reading


_OTHER = "other"  # a split that is none of the three


class _Chooser:
    def __init__(self, table: Table, chosen: Columns, classes: set[str], reading: Reading) -> None:
        self._table, self._chosen, self._classes, self._reading = table, chosen, classes, reading
        self._names = [known.plain(name) for name in table.names]
        self._free = [n for n, column in enumerate(table.columns) if table.names[n] and any(column)]
        self._rows = len(table.columns[0])
        self.used: list[str] = []

    def named(self, names: Collection[str]) -> list[int]:
        return [n for name in names for n in self._free if self._names[n] == name]

    def images(self, finder: Finder) -> int:
        if (column := self._asked(self._chosen.image, "--image-column")) is not None:
            return self._use(column, "images")
        if "path" in self._names:
            return self._use(self._names.index("path"), "images")
        step = max(self._rows // _PROBED, 1)
        cells = {n: self._table.columns[n][::step] for n in self._free}
        by_name = [n for n in cells if known.is_image_column(self._names[n])]
        by_ending = [
            n
            for n in cells
            if any(is_image_name(c.partition("?")[0]) or is_image_name(c) for c in cells[n])
        ]
        ids = [n for n in cells if self._names[n].endswith("id") or n == self._free[0]]
        specific = [n for n in by_name if self._names[n] not in ("id", "name")]
        tiers = ([n for n in by_name if n in by_ending], by_ending, specific, by_name, ids)
        for tier in tiers:
            found = {n: files for n in tier if (files := finder.probe(cells[n]))}
            most = max(map(len, found.values()), default=0)
            fitting = sorted(
                (n for n in found if 2 * len(found[n]) > most or n in by_ending),
                key=lambda n: len(found[n]),
            )
            if rivals := [n for n in fitting[1:] if found[n].isdisjoint(found[fitting[0]])]:
                raise self._two_fit([fitting[0], rivals[0]], "images", "--image-column", "path")
            if fitting:
                return self._use(fitting[0], "images")
            if tier is by_ending and by_ending:
                break  # its files are missing, and an id that matches others would be chance
        if likely := next((tier for tier in tiers[:4] if tier), None):
            return self._use(likely[0], "images")
        raise NoImageColumn(
            f"{self._table.file} has no column that names images: it has"
            f" {self._shown(self._free) or 'none'}. Name that column 'path', or choose it with"
            " --image-column; --root says where its images are."
        )

    def domains(self, default: str) -> list[str]:
        columns = [self._table.columns[self._use(n, "domains")] for n in self.named(known.DOMAIN)]
        cells = [next(filter(None, row), default) for row in zip(*columns, strict=True)]
        first: dict[str, str] = {}  # the first spelling of each
        names = {
            c: first.setdefault(class_key(as_text(c)), as_text(c)) for c in dict.fromkeys(cells)
        }
        return [names[cell] for cell in cells] or [default] * self._rows

    def splits(self, default: Split | None) -> list[str | None]:
        for n in self.named(known.SPLIT):
            cells = self._table.columns[n]
            meant = {
                cell: split_in(
                    cell, also={"dev": "validation", "eval": "validation", "holdout": "test"}
                )
                for cell in set(cells)
            }
            if not any(meant.values()):
                if self._names[n] == "split":
                    self._reading.notes.append(
                        f"{self._table.file}: {self._shown([n])} splits nothing, as it holds"
                        f" {first_few(sorted(meant))} and not train, val or test."
                    )
                continue
            if others := sorted(cell for cell, own in meant.items() if cell and not own):
                self._reading.notes.append(
                    f"{self._table.file}: rows whose split is not train, val or test are left out:"
                    f" {first_few(others)}."
                )
            self._use(n, "splits")
            return [meant[cell] or _OTHER if cell else default for cell in cells]
        for n in self.named(known.SPLIT_FLAGS):
            name, cells = self._names[n], self._table.columns[self._use(n, "splits")]
            yes, no = (
                ("train", "test")
                if "train" in name
                else ("test" if "test" in name else "validation", "train")
            )
            return [yes if cell.lower() in _ONES else no for cell in cells]
        return [default] * self._rows

    def groups(self) -> list[str | None]:
        self._reading.columns = [self._table.names[n] for n in self._free]
        if (column := self._asked(self._chosen.group, "--group", needed=False)) is None:
            return [None] * self._rows
        return [
            _key(as_text(cell)) or None for cell in self._table.columns[self._use(column, "groups")]
        ]

    def labels(self, paths: list[str]) -> list[str | None]:
        column = self._asked(self._chosen.label, "--label-column")
        if column is None and "label" in self._names:
            column = self._names.index("label")
        self._reading.names_labels = column is not None
        if column is None:
            column = self._likely_labels()
        if column is not None:
            cells = self._table.columns[self._use(column, "labels")]
        elif not (cells := self._one_hot()):
            self._reading.hint = (
                f"No column is named as labels are. Name one of {self._shown(self._free)} 'label',"
                " or choose it with --label-column."
            ) * bool(self._free)
            self.used.append("no labels")
            return [None] * self._rows
        texts = {cell: _label(cell) for cell in set(cells)}
        if several := [p for p, cell in zip(paths, cells, strict=True) if SEVERAL in texts[cell]]:
            self._left_unlabelled(several, "several labels")
        if (
            0 < cells.count("") < len(cells)
            and self._names[0] != "path"
            and "path" not in self._names
        ):
            self._left_unlabelled(
                [p for p, c in zip(paths, cells, strict=True) if not c], "no label"
            )
        if not any(cells):
            self.used[-1] = f"nothing in {self._shown([column or 0])}"
        return [None if SEVERAL in (text := texts[cell]) else text or None for cell in cells]

    def point_out_groups(self, labels: list[str | None]) -> None:
        for n in self._free if not self._chosen.group and any(labels) else ():
            name, cells = self._names[n], self._table.columns[n]
            count = len(set(cells) - {""})
            if not _LEAST_GROUPS <= count <= 0.9 * sum(map(bool, cells)):
                continue
            decides_label = len(set(labels)) < count == len(set(zip(cells, labels, strict=True)))
            is_other_id = name.endswith("id") and not known.is_known_column(name)
            if known.is_group_column(name) or (is_other_id and decides_label):
                self._reading.likely_groups.append(self._table.names[n])

    def _likely_labels(self) -> int | None:
        columns = self._table.columns
        fitting = [n for n in self._free if known.is_label_column(self._names[n])]
        if len(fitting) > 1:
            fitting = [
                n for n in fitting if self._classes & set(map(_key, set(columns[n])))
            ] or fitting
            # A number and a name for each class say the same, and the name says it better.
            rows = set(zip(*(columns[n] for n in fitting), strict=True))
            if any(len(set(columns[n])) != len(rows) for n in fitting):
                raise self._two_fit(fitting, "labels", "--label-column", "label")
            return min(fitting, key=lambda n: any(map(number_key, set(columns[n]))))
        if fitting or len(self._free) != 1 or known.is_known_column(self._names[self._free[0]]):
            return next(iter(fitting), None)
        (only,) = self._free
        repeats = 1 < len(set(columns[only]) - {""}) <= self._rows / 2
        return only if repeats or not self._table.has_header else None

    def _one_hot(self) -> list[str]:
        odd = {
            n: [
                row for row, cell in enumerate(self._table.columns[n]) if cell.lower() not in _FLAGS
            ]
            for n in self._free
        }
        # One spoilt cell must not cost a whole class.
        flags = [n for n in odd if len(odd[n]) <= min(1 + self._rows // 100, self._rows // 3)]
        names = [
            "" if self._names[n] in ("unlabeled", "unlabelled") else self._table.names[n]
            for n in flags
        ]
        cells = [
            SEVERAL.join(
                name
                for name, cell in zip(names, row, strict=True)
                if name and cell.lower() in _ONES
            )
            for row in zip(*(self._table.columns[n] for n in flags), strict=True)
        ]
        counts = Counter(bool(cell) and SEVERAL not in cell for cell in cells)
        if len(flags) < 2 or (counts[True] < counts[False] and self._table.file.stem != "_classes"):
            return []
        for n in (n for n in flags if odd[n]):
            raise UserError(
                f"{self._table.place(odd[n][0])}: the class {self._shown([n])} has"
                f" {self._table.columns[n][odd[n][0]][:80]!r}, where 0 or 1 belongs. Mend that row."
            )
        self.used.append(f"a column for each class ({self._shown(flags)})")
        self._free = [n for n in self._free if n not in flags]
        self._reading.names_labels = True
        return cells

    def _asked(self, name: str | None, option: str, needed: bool = True) -> int | None:
        """The column that an option names. Tables of the target and the test may lack it."""
        if name is None:
            return None
        if name in self._table.names:
            return self._table.names.index(name)
        if known.plain(name) in self._names:
            return self._names.index(known.plain(name))
        if needed and not self._classes:
            raise NoImageColumn(
                f"{self._table.file} has no column '{name}', which {option} names."
                f" {suggest(name, self._table.names)}"
            )
        return None

    def _use(self, column: int, role: str) -> int:
        self._free = [n for n in self._free if n != column]
        self.used.append(f"{role} in {self._shown([column])}")
        return column

    def _left_unlabelled(self, paths: list[str], cause: str) -> None:
        self._reading.notes.append(
            f"{self._table.file}: rows with {cause} count as unlabelled ({len(paths):,}):"
            f" {first_few(paths, 3)}."
        )

    def _two_fit(self, columns: list[int], role: str, option: str, name: str) -> UserError:
        return UserError(
            f"{self._table.file}: the {role} could be in any of {self._shown(columns)}. Choose one"
            f" with {option}, or name it '{name}'."
        )

    def _shown(self, columns: list[int]) -> str:
        form = "'{}'" if self._table.has_header else "column {}"
        return first_few((form.format(self._table.names[n][:80]) for n in columns), 8)


def _key(name: str) -> str:
    return number_key(name) or class_key(name)


def _label(cell: str) -> str:
    if cell.startswith(
        ('{"choices"', '["', "['")
    ):  # a list, as a labelling tool or pandas writes it
        with contextlib.suppress(ValueError, RecursionError):
            cell = cell_text(json.loads(cell.replace("'", '"') if cell[1] == "'" else cell))
    return as_text(cell[1:] if _INERT.match(cell) else cell)
