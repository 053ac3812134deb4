"""Telling a cell with several labels, such as `rust;scab`, from a class with signs in its name."""

import ast
import contextlib
import html
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from afield._readers.tables import cell_key

Parts = tuple[str, ...]

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_OF_QUOTED = re.compile(r"""\[[\s,\0]*\]|\{[\s,]*\0[\s,\0]*\}|\([\s,]*\0[\s,\0]*\)""")
_BRACKETED = re.compile(r"\[([^\[\]]*)\]|\{([^{}]*)\}")
_PLAIN_SIGNS = ";|\n\r\t\uff1b"  # which no ordinary name holds
_COMMAS = ",\uff0c\u3001"
_JOINS = re.compile(r"[+/&]| and ")
_LONGEST = 2000  # characters; a longer cell is prose
_MOST_WORDS = 6  # in one label of several
_FEW_ROWS, _FEW_SHARE = 3, 0.1


def are_many(several: int, labelled: int) -> bool:
    """Whether so many rows with several labels are the table's design, and not a few slips."""
    return several > max(_FEW_ROWS, _FEW_SHARE * labelled) or 2 * several > labelled


def quoted_items(cell: str) -> list[str] | None:
    """Of a list of texts, as JSON, Python, NumPy or a labelling tool writes one into a cell."""
    if not cell.startswith(("[", "(", "{")) or len(cell) > _LONGEST:
        return None
    if cell.startswith('{"choices"'):
        cell = cell.removeprefix('{"choices"').removesuffix("}").strip(": ")
    if not _OF_QUOTED.fullmatch(_QUOTED.sub("\0", cell)):
        return None
    return [_unquoted(item).strip() for item in _QUOTED.findall(cell)]


def tags_in(labels: Counter[str], classes: Collection[str] = ()) -> dict[str, list[str]]:
    """The labels inside each cell that is not one label as it stands.

    `labels` counts the rows of each cell. Each of `classes` is a label, whatever it looks like.
    """
    named = set(map(cell_key, classes))
    cells = [c for c in labels if cell_key(c) not in named and len(c) <= _LONGEST]
    found = {cell: items for cell in cells if (items := listed_items(cell)) is not None}
    signed = {c: own for c in cells if c not in found and (own := _split(c, _PLAIN_SIGNS)) != [c]}
    if len(signed) < len(cells) or not _are_lineages(signed.values()):
        found |= signed
    sizes = Counter(dict.fromkeys(named, 0))
    for cell, count in labels.items():
        for label in found.get(cell, [cell]):
            sizes[cell_key(label)] += count

    rest = [cell for cell in cells if cell not in found]
    by_commas = {cell: own for cell in rest if len(own := _split(cell, _COMMAS)) > 1}
    found |= _mixes(by_commas, sizes, named, _COMMAS)
    for cell in rest:
        parts = [part.strip() for part in _JOINS.split(cell)]
        if cell not in found and _are_labels(tuple(map(cell_key, parts)), sizes):
            found[cell] = parts
    words = {cell: own for cell in rest if cell not in found and len(own := cell.split()) > 1}
    if not _are_combined({tuple(map(cell_key, own)) for own in words.values()}, sizes):
        words = _mixes({cell: _phrases(cell, sizes) for cell in words}, sizes, named, " ")
    found |= words
    return {cell: list(dict.fromkeys(parts)) for cell, parts in found.items()}


def _mixes(
    split: Mapping[str, list[str]], sizes: Counter[str], classes: set[str], signs: str
) -> dict[str, list[str]]:
    """Of cells that are split at a sign which names hold too, those whose parts are labels."""
    keys = {cell: tuple(map(cell_key, parts)) for cell, parts in split.items()}
    if _are_combined(set(keys.values()), sizes):
        return dict(split)
    orders = Counter(frozenset(own) for own in set(keys.values()))
    firsts = {own[0] for own in keys.values()}

    def is_plain(parts: Parts) -> bool:
        is_reordered = orders[frozenset(parts)] > 1
        if signs == " ":
            return _are_labels(parts, sizes) or (is_reordered and any(p in sizes for p in parts))
        # What follows a comma in a name only describes the start: `apple, green`.
        return any(part != parts[0] and (part in sizes or part in firsts) for part in parts)

    plain = {cell for cell, own in keys.items() if is_plain(own)}
    names_with_sign = sum(any(sign in name for sign in signs) for name in classes)
    if 2 * len(plain) >= len(split) + names_with_sign:
        tags = {key for cell in plain for key in keys[cell]}
        # `hot dog` may stand beside `cat dog`, so one known word is not enough.
        holds = all if signs == " " else any
        return {c: split[c] for c in split if holds(k in tags or k in sizes for k in keys[c])}
    # Among many names of two words, `baseball bat` is a class unless it is far rarer than both.
    return {
        cell: split[cell]
        for cell in plain
        if _are_labels(keys[cell], sizes)
        and (signs != " " or 4 * sizes[cell_key(cell)] <= min(sizes[key] for key in keys[cell]))
    }


def _are_labels(parts: Parts, known: Collection[str]) -> bool:
    return len(set(parts)) > 1 and all(part in known for part in parts)


def _are_combined(cells: Collection[Parts], labels: Collection[str]) -> bool:
    """Whether a few tags, which need never stand alone, are freely combined into many cells."""
    # The words of names keep their places: `apple` ends both `ripe apple` and `over ripe apple`.
    for end, others in ((0, slice(1, None)), (-1, slice(-1))):
        if {own[end] for own in cells}.isdisjoint(part for own in cells for part in own[others]):
            return False
    mixes = set(map(frozenset, cells))
    tags = frozenset[str]().union(*mixes)
    alone = {frozenset([tag]) for tag in tags if tag in labels}
    lengths = set(map(len, (*mixes, *alone)))
    if len(mixes) + len(alone) < 1.5 * len(tags) or max(lengths, default=0) < 3:
        return False
    grown = sum(any(own - {tag} in mixes or own - {tag} in alone for tag in own) for own in mixes)
    return 2 * grown >= len(mixes)


def _are_lineages(cells: Iterable[list[str]]) -> bool:
    """Whether they are paths down one tree, such as `bird;crow` and `bird;gull`."""
    paths = [tuple(parts) for parts in cells]
    places = {(part, path[:n]) for path in paths for n, part in enumerate(path)}
    is_tree = len(places) == len({part for part, _ in places})
    roots = {path[:1] for path in paths}
    return is_tree and len(roots) < len(paths) and min(map(len, paths)) > 1


def _phrases(cell: str, labels: Collection[str]) -> list[str]:
    """Its words, with those that make up a label together kept as one."""
    words, phrases, start = cell.split(), [], 0
    while start < len(words):
        longest = min(_MOST_WORDS, len(words) - max(start, 1))
        runs = (words[start : start + length] for length in range(longest, 1, -1))
        run = next((own for own in runs if _is_phrase(own, labels)), words[start : start + 1])
        phrases.append(" ".join(run))
        start += len(run)
    return phrases


def _is_phrase(words: list[str], labels: Collection[str]) -> bool:
    keys = [cell_key(word) for word in words]
    return cell_key(" ".join(words)) in labels and not any(key in labels for key in keys)


def listed_items(cell: str) -> list[str] | None:
    if (items := quoted_items(cell)) is not None:
        return [item for item in items if item]
    if not (found := _BRACKETED.fullmatch(cell)):
        return None
    inside = found[1] or found[2] or ""
    parts = _split(inside, ", " if re.fullmatch(r"[\d,\s]+", inside) else ",")
    return parts if len(parts) > 1 or inside.isdigit() else None


def _split(cell: str, signs: str) -> list[str]:
    """At those signs, except between round brackets and at the end of an entity like `&amp;`."""
    if not any(sign in cell for sign in signs):
        return [cell]
    if not any(sign in (text := html.unescape(cell)) for sign in signs):
        return [cell]
    parts = re.findall(rf"(?:\([^()]*\)|[^{re.escape(signs)}])+", text)
    return [part.strip() for part in parts if part.strip()]


def _unquoted(item: str) -> str:
    with contextlib.suppress(ValueError, SyntaxError):
        return str(json.loads(item) if item[0] == '"' else ast.literal_eval(item))
    return item[1:-1]
