"""Finding pictures that are nearly the same, such as two savings of one, or a burst's frames."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from afield._arrays import Array, batches, unit_rows
from afield._console import progress
from afield._images.decode import Pixels, Unreadable, decode
from afield._images.decoding import Decoding
from afield._images.overlays import SIDE, TINT_SIDE, compare, smoothed
from afield._images.parallel import attempt_each

_DECODING = Decoding(size=(SIDE, SIDE), fixed_range=True)  # so that no range is refused
_WAVES, _LIKENESS, _TRIES = 14, 0.5, 3
_FAINTEST = 0.5  # levels of 255. Fainter detail is mostly rounding.
_BLOCK, _ROUNDS, _MOST_PASSES, _PAIRS_AT_ONCE = 2048, 8, 8, 32
_COSINES = np.cos(np.pi * np.arange(_WAVES)[:, None] * (np.arange(SIDE) + 0.5) / SIDE)
_GREY_AND_TINTS = np.array([[0.3, 0.59, 0.11], [0.5, -0.42, -0.08], [-0.17, -0.33, 0.5]], "f4")


class Sketch(NamedTuple):
    outline: NDArray[np.float16]  # a short row, which finds the pictures that are worth comparing
    grey: NDArray[np.uint8]
    tints: NDArray[np.int8]


def sketches_of(files: Mapping[str, str]) -> tuple[dict[str, Sketch], dict[str, str]]:
    """By digest: a sketch of each readable file, and why each other is unreadable."""
    sketches, reasons = {}, {}
    with progress("Looking at the images", len(files)) as advance:
        for digest, found in zip(files, attempt_each(_sketch, files.values()), strict=True):
            if isinstance(found, Unreadable):
                reasons[digest] = str(found)
            else:
                sketches[digest] = found
            advance()
    return sketches, reasons


def near_sets(sketches: Mapping[str, Sketch]) -> list[list[str]]:
    """The digests of each two or more pictures that a chain of near copies joins.

    Each picture is laid over the few whose outlines are most like its own, so the time is linear.
    A set that grew then looks beyond itself, as its members' nearest were each other.
    """
    digests = sorted(digest for digest, sketch in sketches.items() if sketch.outline.any())
    if len(digests) < 2:
        return []
    own = [sketches[digest] for digest in digests]
    rows = np.stack([sketch.outline for sketch in own], dtype=np.float32)
    # What all of a collection's pictures share, such as a frame, says nothing of which are alike.
    rows = unit_rows(rows - rows.sum(0) / (len(rows) + 10))
    blocks, tried, copies = list(_blocks(rows)), set[tuple[int, int]](), []
    firsts, is_seeking = np.arange(len(rows)), np.ones(len(rows), bool)
    for _ in range(_MOST_PASSES):
        pairs = sorted(_likeliest(rows, blocks, firsts, is_seeking) - tried)
        tried.update(pairs)
        if not (found := list(_copies_among(pairs, own))):
            break
        copies += found
        firsts = np.array(first_of_each(len(rows), copies))
        is_seeking = np.isin(firsts, firsts[np.ravel(found)])
    sets: dict[int, list[str]] = {}
    for digest, first in zip(digests, firsts.tolist(), strict=True):
        sets.setdefault(first, []).append(digest)
    return [members for members in sets.values() if len(members) > 1]


def first_of_each(count: int, pairs: NDArray[np.intp] | Sequence[tuple[int, int]]) -> list[int]:
    """For each number below `count`, the lowest that the pairs join it to."""
    from scipy.sparse import coo_matrix, csgraph

    ends = np.asarray(pairs, np.intp).reshape(-1, 2).T
    graph = coo_matrix((np.ones(ends.shape[1], bool), tuple(ends)), (count, count))
    parts = csgraph.connected_components(graph, directed=False)[1]
    firsts: list[int] = np.unique(parts, return_index=True)[1][parts].tolist()
    return firsts


def sketch_of(pixels: Pixels) -> Sketch:
    """From SIDE × SIDE pixels. The outline is zero for a picture with no shapes in it."""
    bands = (pixels @ _GREY_AND_TINTS.T).transpose(2, 0, 1)
    detail = smoothed(bands[0], 1.2) - smoothed(bands[0], 2.3)
    # Made about as strong everywhere, so that a bold frame does not outweigh what is in it.
    detail /= np.sqrt(smoothed(detail * detail, 2) + _FAINTEST**2)
    waves = (_COSINES @ detail @ _COSINES.T).ravel()
    length = np.linalg.norm(waves)
    return Sketch(
        (waves / length if length > 1 else 0 * waves).astype(np.float16),
        bands[0].round().astype(np.uint8),
        smoothed(bands[1:], 0.5, TINT_SIDE).astype(np.int8),
    )


def _sketch(path: str) -> Sketch:
    return sketch_of(decode(path, _DECODING))


def _blocks(rows: Array) -> Iterator[Array]:
    """Rows that lie together: all are halved along random directions, several times over."""
    random = np.random.default_rng(0)
    for _ in range(_ROUNDS if len(rows) > _BLOCK else 1):
        blocks = [np.arange(len(rows))]
        while len(blocks[0]) > _BLOCK:
            along = rows @ np.subtract(*rows[random.choice(len(rows), 2, replace=False)])
            blocks = [
                half for own in blocks for half in np.array_split(own[along[own].argsort()], 2)
            ]
        yield from blocks


def _likeliest(
    rows: Array, blocks: Sequence[Array], firsts: Array, is_seeking: Array
) -> set[tuple[int, int]]:
    """Each seeking row with the rows most like it, in a few sets other than its own."""
    best = np.full((len(rows), _TRIES), _LIKENESS, np.float32)
    others = np.full(best.shape, -1)
    for block in blocks:
        seekers = block[is_seeking[block]]
        likeness, sets = rows[seekers] @ rows[block].T, firsts[block]
        likeness[firsts[seekers, None] == sets] = -1
        for _ in range(_TRIES):
            at = likeness.argmax(1)
            like, worst = likeness[np.arange(len(at)), at], best[seekers].argmin(1)
            new = (like > best[seekers, worst]) & (others[seekers] != block[at, None]).all(1)
            best[seekers[new], worst[new]] = like[new]
            others[seekers[new], worst[new]] = block[at[new]]
            likeness[sets[at, None] == sets] = -1
    seekers, tries = np.nonzero(others >= 0)
    ends = np.sort([seekers, others[seekers, tries]], 0)[:, np.argsort(-best[seekers, tries])]
    # Two large sets need only a few of their members compared.
    between: dict[frozenset[int], set[tuple[int, int]]] = {}
    for pair, joined in zip(ends.T.tolist(), firsts[ends].T.tolist(), strict=True):
        if len(kept := between.setdefault(frozenset(joined), set())) < _TRIES:
            kept.add(tuple(pair))
    return set().union(*between.values())


def _copies_among(
    pairs: Sequence[tuple[int, int]], sketches: Sequence[Sketch]
) -> Iterator[tuple[int, int]]:
    for part in batches(len(pairs), _PAIRS_AT_ONCE):
        both = [sorted((sketches[n] for n in pair), key=_brightness) for pair in pairs[part]]
        greys = np.array([[own.grey for own in pair] for pair in both], np.float32)
        tints = np.array([[own.tints for own in pair] for pair in both], np.float32)
        yield from itertools.compress(pairs[part], compare(greys, tints).are_copies)


def _brightness(sketch: Sketch) -> int:
    return int(sketch.grey.sum())
