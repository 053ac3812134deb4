"""Which files are readable, and whether they still are what they were."""

from collections.abc import Callable, Mapping, Sequence

from afield._console import progress
from afield._data.dataset import Dataset
from afield._data.decode import Unreadable, digest_of
from afield._errors import UserError, first_few


def survey(
    paths: Sequence[str], admit: Callable[[Mapping[str, str]], dict[str, str]]
) -> tuple[dict[str, str], dict[str, str]]:
    """The digest of each readable path, and the reason for each other."""
    digests, unreadable = digest_all(paths)
    bad = admit({digest: path for path, digest in digests.items()})
    unreadable |= {path: bad[digest] for path, digest in digests.items() if digest in bad}
    return {path: digest for path, digest in digests.items() if digest not in bad}, unreadable


def digest_all(paths: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
    digests, unreadable = {}, {}
    with progress("Reading", len(paths)) as advance:
        for path in paths:
            try:
                digests[path] = digest_of(path)
            except Unreadable as reason:
                unreadable[path] = str(reason)
            advance()
    return digests, unreadable


def check_unchanged(dataset: Dataset) -> None:
    expected = {item.path: item.digest for item in dataset.items()}
    digests, unreadable = digest_all(list(expected))
    changed = [
        f"{path} ({unreadable.get(path, 'its content differs')})"
        for path, digest in expected.items()
        if digests.get(path) != digest
    ]
    if changed:
        raise UserError(
            f"{len(changed):,} images changed since the run began: {first_few(changed, 10)}. "
            "Put them back as they were, or train a new run."
        )
