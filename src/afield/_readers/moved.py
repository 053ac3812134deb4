"""Finding a run's images again, after its project was moved or copied."""

import contextlib
import itertools
import ntpath
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from afield._console import counted
from afield._errors import UserError
from afield._images.decode import Unreadable, digest_of
from afield._readers.tree import scan
from afield._store.dataset import Dataset, Item, read_dataset

_TRIED = 3  # images of a folder, whose checksums tell where the folder is


class Whereabouts:
    """Where a run's images are now, for a table that was written when they lay elsewhere."""

    def __init__(self, places: Mapping[str, str]) -> None:
        self._places = places
        self._by_name: dict[str, set[str]] = defaultdict(set)
        for path in places.values():
            self._by_name[os.path.basename(path)].add(path)

    def of(self, written: str) -> str | None:
        if written in self._places:
            return self._places[written]
        if not self._places or not ntpath.splitdrive(written)[1].startswith(("/", "\\")):
            return None
        parts = re.split(r"[\\/]", written)[::-1]
        shared = {
            path: sum(itertools.takewhile(bool, map(str.__eq__, parts, path.split(os.sep)[::-1])))
            for path in self._by_name.get(parts[0], ())
        }
        # Its folder must have kept its name too, or another image could pass for a missing file.
        best = [path for path, count in shared.items() if 1 < count == max(shared.values())]
        return best[0] if len(best) == 1 and not os.path.isfile(written) else None


def load_dataset(path: Path, root: str | None = None) -> Dataset:
    """With the paths that hold now: beside the run if its project moved, or else under `root`."""
    dataset = read_dataset(path)
    return dataset.moved(_new_places(dataset, path.parent, root))


def as_they_are_now(items: Sequence[Item]) -> dict[Item, Item]:
    """Each image that is still there, though it may have been renamed within its folder."""
    paths = sorted({item.path for item in items})
    digests = {paths[n]: _digest(paths[n]) for n in counted("Reading", range(len(paths)))}
    lost = {item.digest: item.path for item in items if digests[item.path] != item.digest}
    found = {digest: path for path, digest in digests.items() if digest in lost}
    for folder in sorted({os.path.dirname(path) for path in lost.values()}):
        if os.path.isdir(folder) and (rest := {d: p for d, p in lost.items() if d not in found}):
            found |= _by_content(rest, folder)
    moved = {item: item._replace(path=found[item.digest]) for item in items if item.digest in found}
    return moved | {item: item for item in items if digests[item.path] == item.digest}


def present_paths(items: Sequence[Item]) -> dict[Item, str]:
    """An image that has gone, and left its name to another, gets a name that no file has."""
    paths = {item: own.path for item, own in as_they_are_now(items).items()}
    for item in (own for own in items if own not in paths):
        stem, suffix = os.path.splitext(item.path)
        is_taken = os.path.exists(item.path)
        paths[item] = f"{stem} (gone, {item.digest[:8]}){suffix}" if is_taken else item.path
    return paths


def whereabouts(run: Path, root: str | None) -> Whereabouts:
    """Of the images of the run in that folder, if it holds one."""
    with contextlib.suppress(UserError):
        if (run / "config.toml").is_file():
            dataset = read_dataset(run / "images.json")
            paths = {item.path: item.path for item in (*dataset.earlier, *dataset.items())}
            return Whereabouts(paths | _new_places(dataset, run, root))
    return Whereabouts({})


def _new_places(dataset: Dataset, run: Path, root: str | None) -> dict[str, str]:
    """For each path that no longer holds, the file with the same content, if one is found."""
    digests = {item.path: item.digest for item in (*dataset.earlier, *dataset.items())}
    if root and not os.path.isdir(root):
        raise UserError(f"--root {root} is not a folder.")
    here = Path(os.path.abspath(run))
    starts = [*([Path(os.path.abspath(root))] if root else []), here, *here.parents]
    names: dict[str, dict[str, str]] = defaultdict(dict)
    for path in digests:
        # A run from Windows may be opened elsewhere.
        folder, _, name = path.rpartition("/" if path.startswith("/") else "\\")
        names[folder][name] = path
    places: dict[str, str] = {}
    for folder, own in names.items():
        tried = list(itertools.islice(own, _TRIED))
        for place in itertools.chain([folder], _same_tails(folder, starts)):
            if any(_digest(os.path.join(place, name)) == digests[own[name]] for name in tried):
                if place != folder:
                    places |= {path: os.path.join(place, name) for name, path in own.items()}
                break
    if root:
        lost = {d: p for p, d in digests.items() if not os.path.isfile(places.get(p, p))}
        found = _by_content(lost, root)
        places |= {
            p: found[d]
            for p, d in digests.items()
            if d in found and not os.path.isfile(places.get(p, p))
        }
    return places


def _same_tails(folder: str, starts: list[Path]) -> Iterator[str]:
    parts = re.split(r"/" if folder.startswith("/") else r"[\\/]", folder)[1:]
    for start in starts:
        for first in range(len(parts) + 1):
            yield os.path.join(start, *parts[first:])


def _by_content(lost: Mapping[str, str], root: str) -> dict[str, str]:
    """A file under `root` for each digest. Those that kept their names are tried first."""
    names = {os.path.basename(path) for path in lost.values()}
    images = scan(os.path.abspath(root)).all_images() if lost else ()
    found: dict[str, str] = {}
    for path in sorted(images, key=lambda path: os.path.basename(path) not in names):
        if (digest := _digest(path)) in lost:
            found.setdefault(digest, path)
            if len(found) == len(lost):
                break
    return found


def _digest(path: str) -> str:
    with contextlib.suppress(Unreadable, ValueError):
        return digest_of(path)
    return ""
