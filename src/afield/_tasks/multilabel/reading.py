"""Tags in tables and folders. A label is spelt `rust;scab`, `none`, or with doubt `rust;scab?`."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from afield._errors import UserError, first_few, suggest
from afield._names import as_text
from afield._readers.columns.flags import are_flags, flag_in
from afield._readers.columns.labels import label_column, without_guard
from afield._readers.columns.picker import Picker
from afield._readers.columns.tags import listed_items, tags_in
from afield._readers.label_kind import is_a_list_to_fill
from afield._readers.records import LISTED, Reading, Record
from afield._readers.tables import SEVERAL, cell_key
from afield._store.run_folder import LABEL_STORE, ROWS_TO_LABEL

NONE, JOIN, DOUBT = "none", ";", "?"
_MISSING = {"?", "nan", "na", "n/a", "#n/a", "<na>", "null"}
_SIGNS = re.compile("[;|\n\r\t\uff1b]")
_COMMAS = re.compile("[,\uff0c\u3001]")
_MOST_TAGS, _UNFILLED = 4096, 5


def spelt(sure: Iterable[str], doubtful: Iterable[str] = ()) -> str:
    return JOIN.join(sorted([*sure, *(name + DOUBT for name in doubtful)])) or NONE


def parts_of(label: str) -> list[str]:
    return [] if label == NONE else label.split(JOIN)


class Tags:
    def cells(
        self, picker: Picker, asked: str | None, known: Collection[str], reading: Reading
    ) -> list[str | None] | None:
        columns = picker.table.columns
        spoilt = min(1 + picker.rows // 100, picker.rows // 3)
        flags = [
            n
            for n in picker.free
            if picker.table.has_header
            and are_flags(Counter(c for c in columns[n] if c.lower() not in _MISSING), spoilt)
        ]
        column = label_column(picker, asked, known, may_guess=not flags)
        reading.names_labels = True
        if column is None or (column in flags and picker.names[column] not in ("label", "labels")):
            flags = [column] if asked and column is not None else flags
            return _from_flags(picker, flags, known, reading) if flags else None
        cells = picker.use(column, "tags")
        is_unfinished = is_a_list_to_fill(reading.path) or not any(cells)
        is_unfinished |= LISTED in picker.table.names
        if known and not is_unfinished:  # it may be a copy of such a list
            is_unfinished = _is_like_a_list(picker, cells) or NONE in map(str.lower, cells)
        if (empty := cells.count("")) and any(cells) and not is_a_list_to_fill(reading.path):
            how = f"are unanswered, and '{NONE}' means no tag" if is_unfinished else "have no tag"
            reading.notes.append(f"{reading.path}: rows with an empty cell {how} ({empty:,}).")
        return [
            None if cell.lower() in _MISSING else cell or (None if is_unfinished else NONE)
            for cell in cells
        ]

    def settle(self, readings: Sequence[Reading], known: Sequence[str]) -> list[str]:
        spelling = {cell_key(name): name for name in known}
        found = Counter(r.label for own in readings for r in own.records if r.label is not None)
        split = _split(found, spelling.keys())
        sure = [
            part
            for own in readings
            for record in own.records
            if record.split != "test"
            for part in split.get(record.label or "", ())
            if not part.endswith(DOUBT)
        ]
        for name, _ in () if known else Counter(sure).most_common():
            spelling.setdefault(cell_key(name), name)
        if len(spelling) > _MOST_TAGS:
            raise UserError(
                f"The labels hold {len(spelling):,} different tags, and the limit is"
                f" {_MOST_TAGS:,}. Name those to learn with --classes."
            )
        for reading in readings:
            _respell(reading, split, spelling)
        return list(known) or sorted(spelling.values())

    def typed(self, text: str, known: Sequence[str]) -> str:
        reading = Reading("", "", [Record("", text or NONE, "")])
        self.settle([reading], known)
        for name in reading.strays:
            raise UserError(f"The model has no tag '{name[:80]}'. {suggest(name, known)}")
        return str(reading.records[0].label)

    def names_in(self, label: str) -> list[str]:
        return [part for part in parts_of(label) if not part.endswith(DOUBT)]


def _is_like_a_list(picker: Picker, cells: list[str]) -> bool:
    """As afield writes them, and either in a run or filled in only at its start."""
    table = picker.table
    is_ours = table.names == ["path", "label"] and os.path.isabs(table.columns[0][0])
    is_begun = len(cells) <= ROWS_TO_LABEL and not any(cells[-_UNFILLED:])
    return is_ours and (is_begun or table.file.with_name(LABEL_STORE).exists())


def _from_flags(
    picker: Picker, flags: list[int], known: Collection[str], reading: Reading
) -> list[str | None]:
    """-1 is uncertain beside a 0, and a blank is missing in a column that has one."""
    table, rows = picker.table, [list[str]() for _ in range(picker.rows)]
    means_no = {c for n in flags for c in set(table.columns[n]) if c and flag_in(c) == 0}
    means_no = {cell for cell in means_no if cell.lower() not in _MISSING}
    for n in flags:
        blank_is_missing = not means_no.isdisjoint(table.columns[n])
        for row, cell in enumerate(table.columns[n]):
            flag, is_missing = flag_in(cell), cell.lower() in _MISSING
            if flag is None and not is_missing:
                raise UserError(
                    f"{table.place(row)}: the tag {picker.shown([n])} has {cell[:80]!r}, where 0 or"
                    " 1 belongs. Mend that row."
                )
            if is_missing or (flag == -1 and means_no) or (not cell and blank_is_missing):
                rows[row].append(table.names[n] + DOUBT)
            elif flag == 1:
                rows[row].append(table.names[n].rstrip(DOUBT))
    picker.use_all(flags, f"a column for each tag ({picker.shown(flags)})")
    if doubts := sum(part.endswith(DOUBT) for row in rows for part in row):
        reading.notes.append(
            f"{table.file}: uncertain or missing cells are neither learnt nor scored ({doubts:,})."
        )
    here = {cell_key(name.rstrip(DOUBT).replace(JOIN, ",")) for name in table.names}
    absent = [name + DOUBT for name in known if cell_key(name) not in here]
    return [
        None
        if len(row) == len(flags) and all(part.endswith(DOUBT) for part in row)
        else SEVERAL.join([*row, *absent, NONE])
        for row in rows
    ]


def _split(cells: Counter[str], known: Collection[str]) -> dict[str, list[str]]:
    """Commas part tags unless a plainer sign does, and spaces only where the words are tags."""
    has_signs = any(_SIGNS.search(cell) for cell in cells)
    by_words = {} if has_signs or known else tags_in(cells)

    def further(piece: str) -> list[str]:
        if cell_key(piece.rstrip(DOUBT)) in known or (has_signs and not known):
            return [piece]
        if len(parts := _COMMAS.split(piece)) > 1:
            return parts
        are_tags = known and all(cell_key(word.rstrip(DOUBT)) in known for word in piece.split())
        return piece.split() if are_tags else by_words.get(piece, [piece])

    def parts(cell: str) -> list[str]:
        cell = without_guard(cell)
        items = cell.split(SEVERAL) if SEVERAL in cell else listed_items(cell)
        if items is None:
            items = [part for piece in _SIGNS.split(cell) for part in further(piece.strip())]
        names = (as_text(item.strip()).replace(JOIN, ",") for item in items)
        return [name for name in names if name.rstrip(DOUBT).lower() not in ("", NONE)]

    return {cell: parts(cell) for cell in cells}


def _respell(reading: Reading, split: Mapping[str, list[str]], spelling: Mapping[str, str]) -> None:
    """An image with a row for each of its tags gets one record."""
    given: dict[str, list[str]] = defaultdict(list)
    for record in reading.records:
        if record.label is not None:
            given[record.path] += split[record.label]
    strays: Counter[str] = Counter()

    def label(path: str) -> str | None:
        if path not in given:
            return None
        sure, doubtful = set[str](), set[str]()
        for part in given[path]:
            if name := spelling.get(cell_key(part.rstrip(DOUBT))):
                (doubtful if part.endswith(DOUBT) else sure).add(name)
            elif not part.endswith(DOUBT):
                strays[part] += 1
        return spelt(sure, doubtful - sure)

    firsts = {record.path: record for record in reversed(reading.records)}
    paths = dict.fromkeys(record.path for record in reading.records)
    reading.records = [firsts[path]._replace(label=label(path)) for path in paths]
    reading.strays = [name for name, _ in strays.most_common()]
    if strays and not any(own.label not in (None, NONE) for own in reading.records):
        reading.records = [record._replace(label=None) for record in reading.records]
        reading.hint = f"Its labels are none of the model's tags: {first_few(reading.strays)}."
    elif strays:
        reading.notes.append(
            f"{reading.path}: tags that the model lacks are left out: {first_few(reading.strays)}."
        )
