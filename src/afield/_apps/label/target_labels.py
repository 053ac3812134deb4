"""The page's answers on one site, in the run's label store."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from afield._apps.label.label_file import Answer, Kind
from afield._labels.store import TABLES, LabelStore
from afield._readers.label_kind import LabelKind
from afield._readers.moved import load_dataset
from afield._store.dataset import Item
from afield._store.labels import Draw, Drawn, Label
from afield._store.run_folder import IMAGES, LABEL_STORE, LABELS

_DRAWN: dict[Kind, Drawn] = {"random": "random", "chosen": "chosen", "grid": "confirmed"}
_FIRST_PLAN, _NEXT_PLANS = 100, 20


class TargetLabels:
    """Nothing changes in memory until it is on disk. `store` is replaced, and never changed."""

    def __init__(
        self, run: Path, store: LabelStore, site: str, classes: list[str], kind: LabelKind | None
    ) -> None:
        self._kind = kind
        self.path, self._run, self._site, self._classes = run / LABELS, run, site, classes
        self._own = {digest: item for digest, item in store.images.items() if item.site == site}
        self.images: dict[str, Item] = dict(self._own)
        self._hold(store)

    def kind_of(self, digest: str) -> Kind:
        drawn = (own := self.store.labels.get(digest)) and own.drawn
        return next((kind for kind in _DRAWN if _DRAWN[kind] == drawn), "change")

    def write(self, answers: Iterable[Answer]) -> None:
        """All of them or none."""
        self.refresh()
        store = self.store.copy()
        for digest, kind, label, skipped in answers:
            drawn = _DRAWN.get(kind if kind != "change" else self.kind_of(digest), "given")
            if label is None:
                store.withdraw(digest)
            if label is not None or skipped:
                image = self.images[digest]
                store.put(Label(digest, image.path, label, self._site, drawn, image.group))
            if label is not None and label not in self._classes and not self._kind:
                store.confirmed.add(label)
        store.save(self._run)
        self._hold(store)

    def write_priors(self, priors: dict[str, float]) -> None:
        self.refresh()
        store = self.store.copy()
        store.priors[self._site] = priors
        store.save(self._run)
        self._hold(store)

    def draw_more(self, strata: Mapping[str, bool]) -> None:
        """An earlier afield drew its list plainly, and did not record that."""
        store, kept = self.store.copy(), len(self.draw)
        if store.plan(
            self._site, strata if kept else {}, _NEXT_PLANS if kept else _FIRST_PLAN, kept
        ):
            store.save(self._run)
            self._hold(store)

    def refresh(self) -> None:
        """Takes in what was edited by hand, or by another command."""
        if self._stamps() != self._seen:
            dataset = load_dataset(self._run / IMAGES)
            store = LabelStore.open(self._run, dataset, self._classes, kind=self._kind)
            store.use(self.store.dataset)
            store.follow_files()
            self._hold(store)

    def _hold(self, store: LabelStore) -> None:
        self.store, self._seen, site = store, self._stamps(), self._site
        self.draw = store.draws.get(site, Draw()).digests
        self.labels = {digest: str(own.label) for digest, own in store.teaching(site).items()}
        ours = [own for own in store.labels.values() if own.site == site and own.teaches]
        self.skipped = [own.digest for own in ours if own.label is None]
        # The labels may also be of images that are not in the target.
        for own in (own for own in ours if own.digest not in self._own):
            self.images[own.digest] = Item(own.path, own.digest, None, site, own.group)

    def _stamps(self) -> list[tuple[int, int] | None]:
        files = (self._run / name for name in (*TABLES, LABEL_STORE))
        found = (file.stat() if file.exists() else None for file in files)
        return [own and (own.st_mtime_ns, own.st_size) for own in found]
