"""Tags in tables and folders. A label is spelt `rust;scab`, `none`, or with doubt `rust;scab?`."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from afield._errors import UserError, first_few, suggest
from afield._names import as_text
from afield._readers.columns.flags import flag_in
from afield._readers.columns.labels import label_column, without_guard
from afield._readers.columns.picker import Picker
from afield._readers.columns.tags import listed_items, tags_in
from afield._readers.label_kind import is_a_list_to_fill
from afield._readers.records import LISTED, Reading, Record
from afield._readers.tables import SEVERAL, cell_key
from afield._store.run_folder import LABEL_STORE, ROWS_TO_LABEL
from afield._tasks.multilabel import columns
from afield._tasks.multilabel.columns import MISSING, SIGNS

NONE, JOIN, DOUBT = "none", ";", "?"
_NO_TAG = {"", NONE, "-", "no tag", "no tags"}
_JOINS = re.compile("[,\uff0c\u3001/+&]")
_COMMAS = re.compile("[,\uff0c\u3001]")
_AS_LABELS = ("label", "labels")
_MOST_TAGS, _UNFILLED = 4096, 5


def spelt(sure: Iterable[str], doubtful: Iterable[str] = ()) -> str:
    return JOIN.join(sorted([*sure, *(name + DOUBT for name in doubtful)])) or NONE


def parts_of(label: str) -> list[str]:
    return [] if label == NONE else label.split(JOIN)


class Tags:
    def cells(
        self, picker: Picker, asked: str | None, known: Collection[str], reading: Reading
    ) -> list[str | None] | None:
        flags, reading.names_labels = columns.flag_columns(picker), True
        if numbered := [] if asked else columns.numbered_columns(picker, flags):
            rows = zip(*(picker.table.columns[n] for n in numbered), strict=True)
            cells = [JOIN.join(c for c in row if c and c.lower() not in MISSING) for row in rows]
            picker.use_all(numbered, f"tags in {picker.shown(numbered)}")
        else:
            column = label_column(picker, asked, known, may_guess=not flags)
            if column is None and len(flags) < 2:
                column = columns.listing_column(picker)
            if column is None or (column in flags and picker.names[column] not in _AS_LABELS):
                flags = [column] if asked and column is not None else flags
                return _from_flags(picker, flags, known, reading) if flags else None
            cells = picker.use(column, "tags")
            if (presence := columns.presence_column(picker, flags)) is not None:
                said = picker.use(presence, "whether each applies")
                cells = list(map(_as_far_as, cells, said))
        is_unfinished = is_a_list_to_fill(reading.path) or not any(cells)
        is_unfinished |= LISTED in picker.table.names
        if known and not is_unfinished:  # it may be a copy of such a list
            is_unfinished = _is_like_a_list(picker, cells) or NONE in map(str.lower, cells)
        if (empty := cells.count("")) and any(cells) and not is_a_list_to_fill(reading.path):
            how = f"are unanswered, and '{NONE}' means no tag" if is_unfinished else "have no tag"
            reading.notes.append(f"{reading.path}: rows with an empty cell {how} ({empty:,}).")
        return [
            None if cell.lower() in MISSING else cell or (None if is_unfinished else NONE)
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

    def names_in(self, label: str, known: Sequence[str] = ()) -> list[str]:
        return [part for part in parts_of(label) if not part.endswith(DOUBT)]


def _as_far_as(tag: str, presence: str) -> str:
    flag = None if not presence or presence.lower() in MISSING else flag_in(presence)
    return tag and (tag if flag == 1 else NONE if flag == 0 else tag + DOUBT)


def _is_like_a_list(picker: Picker, cells: list[str]) -> bool:
    """With the columns that afield writes, and either in a run or filled in only at its start."""
    is_begun = len(cells) <= ROWS_TO_LABEL and not any(cells[-_UNFILLED:])
    is_in_a_run = picker.table.file.with_name(LABEL_STORE).exists()
    return {"path", "label"} <= {*picker.names} and (is_begun or is_in_a_run)


def _from_flags(
    picker: Picker, flags: list[int], known: Collection[str], reading: Reading
) -> list[str | None]:
    """-1 is uncertain beside a 0, and a blank is missing in a column that has one."""
    table, rows = picker.table, [list[str]() for _ in range(picker.rows)]
    means_no = {c for n in flags for c in set(table.columns[n]) if c and flag_in(c) == 0}
    means_no = {cell for cell in means_no if cell.lower() not in MISSING}
    for n in flags:
        blank_is_missing = not means_no.isdisjoint(table.columns[n])
        for row, cell in enumerate(table.columns[n]):
            flag, is_missing = flag_in(cell), cell.lower() in MISSING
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
    reading.output_columns = [table.names[n].rstrip(DOUBT).replace(JOIN, ",") for n in flags]
    here = set(map(cell_key, reading.output_columns))
    absent = [name + DOUBT for name in known if cell_key(name) not in here]
    return [
        None
        if len(row) == len(flags) and all(part.endswith(DOUBT) for part in row)
        else SEVERAL.join([*row, *absent, NONE])
        for row in rows
    ]


def _split(cells: Counter[str], known: Collection[str]) -> dict[str, list[str]]:
    """Commas part tags unless a plainer sign does. Any sign does where the parts are tags."""
    has_signs = any(SIGNS.search(cell) for cell in cells)
    by_words = {} if has_signs or known else tags_in(cells)

    pieces = {piece.strip() for cell in cells for piece in SIGNS.split(cell)}
    mixes = {frozenset(cell_key(own.strip()) for own in _JOINS.split(piece)) for piece in pieces}
    recurring = {key for key, n in Counter(key for own in mixes for key in own).items() if n > 1}
    tags = known or (set(map(cell_key, pieces)) if has_signs else recurring)

    def further(piece: str) -> list[str]:
        if cell_key(piece.rstrip(DOUBT)) in known:
            return [piece]
        joined = _JOINS.split(piece)
        if len(joined) > 1 and all(cell_key(own.strip().rstrip(DOUBT)) in tags for own in joined):
            return joined
        if has_signs and not known:
            return [piece]
        if len(parts := _COMMAS.split(piece)) > 1:
            return parts
        are_tags = known and all(cell_key(word.rstrip(DOUBT)) in known for word in piece.split())
        return piece.split() if are_tags else by_words.get(piece, [piece])

    def parts(cell: str) -> list[str]:
        cell = without_guard(cell)
        items = cell.split(SEVERAL) if SEVERAL in cell else listed_items(cell)
        if items is None:
            items = [part for piece in SIGNS.split(cell) for part in further(piece.strip())]
        names = (as_text(item.strip()).replace(JOIN, ",") for item in items)
        return [name for name in names if name.rstrip(DOUBT).lower() not in _NO_TAG]

    return {cell: parts(cell) for cell in cells}


def _respell(reading: Reading, split: Mapping[str, list[str]], spelling: Mapping[str, str]) -> None:
    """An image with a row for each of its tags gets one record."""
    given: dict[str, list[str]] = defaultdict(list)
    for record in reading.records:
        if record.label is not None:
            given[record.path] += split[record.label]
    strays: Counter[str] = Counter()
    here = set(map(cell_key, reading.output_columns))
    with_no_column = {name for key, name in spelling.items() if here and key not in here}

    def label(path: str) -> str | None:
        if path not in given:
            return None
        sure, doubtful = set[str](), set(with_no_column)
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
