"""The labels of a run's sites, by checksum, as every command sees them."""

import copy
import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from afield._console import log
from afield._errors import first_few
from afield._files import explaining_write_errors
from afield._labels import draws
from afield._labels.reading import LabelTable, read_table
from afield._readers.label_kind import LabelKind
from afield._readers.moved import present_paths
from afield._readers.records import Columns
from afield._readers.tables import read_label_text
from afield._store.dataset import Dataset, Item
from afield._store.label_files import write_labels
from afield._store.labels import (
    BY_THE_USER,
    Draw,
    Drawn,
    Label,
    StoredLabels,
    read_labels_file,
    write_labels_file,
)
from afield._store.run_folder import LABEL_STORE, LABELS, TO_LABEL, TO_TEACH

TABLES = (LABELS, TO_TEACH, TO_LABEL)
_FIRST_ROWS = 10
# An image stays in a random sample however else it is met, or the rest would not be random.
_RANKS = {"random": 4, "stated": 3, "tested": 2, "chosen": 1, "confirmed": 1, "given": 0}


class LabelStore:
    """What a person edits in the run's three tables is taken in whenever the store is opened."""

    def __init__(self, dataset: Dataset, stored: StoredLabels | None = None) -> None:
        stored = stored or StoredLabels()
        self.labels = {own.digest: own for own in stored.labels}
        self.draws, self.withdrawn = dict(stored.draws), set(stored.withdrawn)
        self.confirmed, self._tables = set(stored.classes), dict(stored.tables)
        self.to_teach = list(stored.to_teach)
        self.priors = dict(stored.priors)
        self.learnt = frozenset(stored.learnt)
        self.use(dataset)

    @classmethod
    def open(
        cls,
        run: Path,
        dataset: Dataset,
        classes: Sequence[str],
        root: str | None = None,
        group: str | None = None,
        kind: LabelKind | None = None,
    ) -> "LabelStore":
        """`dataset` is the run's own. Nothing is written."""
        columns = Columns(group=group, kind=kind)
        file = run / LABEL_STORE
        store = cls(dataset, read_labels_file(file) if file.is_file() else None)
        store.draws = {site: Draw() for site in dataset.sites} | store.draws
        for name in (own for own in TABLES if dataset.sites and (run / own).is_file()):
            store._take_edits(name, store._read_own(run / name, classes, root, columns))
            if name == LABELS and not file.is_file():  # from before there was a store
                store.confirmed |= {str(own.label) for own in store.labels.values()}
        return store

    def use(self, dataset: Dataset) -> None:
        """The sites' images, where they are now."""
        self.dataset, self._populations = dataset, dict[str, list[Item]]()
        self.images = {item.digest: item for item in (*dataset.earlier, *dataset.target)}
        for digest in self.labels.keys() & self.images.keys():
            self.labels[digest] = self.labels[digest]._replace(path=self.images[digest].path)

    def follow_files(self) -> None:
        """Gives each label its image's present path, so that no table names another image by it."""
        items = [Item(own.path, own.digest, None, own.site) for own in self.labels.values()]
        for item, path in present_paths(items).items():
            self.labels[item.digest] = self.labels[item.digest]._replace(path=path)

    def population(self, site: str) -> list[Item]:
        if site not in self._populations:
            self._populations[site] = self.dataset.at_site(site)
        return self._populations[site]

    def teaching(self, site: str | None = None) -> dict[str, Label]:
        """The labels that were handed over to learn from."""
        return {
            digest: own
            for digest, own in self.labels.items()
            if own.teaches and own.label is not None and site in (None, own.site)
        }

    def order(self, site: str) -> Draw:
        """The site's draw, to the last of its images."""
        draw = self.draws.get(site, Draw())
        return draws.continued(draw, len(draw.digests), self._digests(site), {})

    def reach(self, site: str) -> int:
        """How far the draw is answered. An image before that with no label was skipped."""
        answers = {d for d, own in self.labels.items() if own.drawn == "random"}
        order = self.draws.get(site, Draw()).digests
        return max((n for n, digest in enumerate(order, 1) if digest in answers), default=0)

    def plan(self, site: str, strata: Mapping[str, bool], count: int, kept: int = 0) -> list[str]:
        """Draws anew the next so many unlabelled images, after the answered and the `kept`."""
        kept = max(self.reach(site), kept)
        draw = draws.continued(self.draws.get(site, Draw()), kept, self._digests(site), strata)
        waiting = ((n, d) for n, d in enumerate(draw.digests, 1) if n > kept and self._lacks(d))
        listed = dict(itertools.islice(waiting, count))
        self.draws[site] = draws.start_of(draw, max(listed, default=kept))
        return [*listed.values()]

    def next_drawn(self, site: str, strata: Mapping[str, bool], count: int) -> list[str]:
        """The draw's next unlabelled images. What is listed elsewhere keeps its place."""
        self.plan(site, strata, count, len(self.draws.get(site, Draw()).digests))
        return [d for d in self.draws[site].digests[self.reach(site) :] if self._lacks(d)][:count]

    def skipped(self, site: str) -> list[str]:
        here, asked = set(self._digests(site)), self.draws.get(site, Draw()).digests
        return [d for d in asked[: self.reach(site)] if d in here and self._lacks(d)]

    def draw_anew(self, site: str) -> None:
        """For a site whose images are no longer those that its labels were a sample of."""
        self.draws[site] = Draw()
        for digest, own in self.labels.items():
            if own.site == site and own.drawn in ("random", *BY_THE_USER):
                self.labels[digest] = own._replace(drawn="given")

    def put(self, new: Label) -> None:
        """A label that changes keeps what is known of its image's draw and group."""
        if old := self.labels.pop(new.digest, None):
            if old.label is not None and (new.label is None or old.teaches > new.teaches):
                new = new._replace(label=old.label)
            new = new._replace(
                site=old.site,
                drawn=max(old.drawn, new.drawn, key=_RANKS.__getitem__),
                group=new.group or old.group,
                teaches=new.teaches or (old.teaches and old.label is not None),
                prediction=old.prediction,
            )
        self.labels[new.digest] = new
        self.withdrawn.discard(new.digest)
        if new.drawn == "random" and new.digest not in self.draws.get(new.site, Draw()).digests:
            order = self.order(new.site)
            self.draws[new.site] = draws.start_of(order, order.digests.index(new.digest) + 1)

    def withdraw(self, digest: str) -> None:
        if self.labels.pop(digest, None):
            self.withdrawn.add(digest)

    def add(
        self, table: LabelTable, likely: Mapping[str, str], drawn: Drawn, teaches: bool = True
    ) -> set[str]:
        """Returns the images that answer a draw, whose labels always teach.

        An image that no site has goes to its `likely` one, by digest.
        """
        if table.listed:
            random = [item for item in table.items if table.listed.get(item.digest) == "random"]
            rest = [item for item in table.items if table.listed.get(item.digest) != "random"]
            self.add(table._replace(items=rest, listed={}), likely, "chosen", teaches)
            own_list = table._replace(items=random, listed={}, is_the_list=True)
            return self.add(own_list, likely, "given", teaches)
        sites = {i.digest: self._site_of(i.digest, likely[i.digest]) for i in table.items}
        answers: set[str] = set()
        labelled = {item.digest: None for item in table.items if item.label is not None}
        for own in dict.fromkeys(sites.values()) if drawn != "chosen" else ():
            is_whole = not table.is_the_list and labelled.keys() >= set(self._digests(own))
            answers.update(() if is_whole else self._answers_in(table, own))
        place = {digest: n for n, digest in enumerate(self.to_teach)}
        places = [place.get(digest, -1) for digest in labelled if digest not in answers]
        if len(places) > 2 and places == sorted(places) and 0 <= places[0] < _FIRST_ROWS:
            drawn = "chosen"  # it is a copy of that list
        filled = [n for n, item in enumerate(table.items, 1) if item.label is not None]
        # The rest of a table that follows the draw is not known to be random.
        drawn = "given" if answers and drawn in BY_THE_USER else drawn
        changed = []
        for item in table.items[: max(filled, default=0)]:
            if item.label is None and drawn not in BY_THE_USER:
                continue
            how = "random" if item.digest in answers else table.drawn.get(item.digest, drawn)
            does_teach = teaches or how == "random"
            old = self.labels.get(item.digest)
            changed += [item.path] * bool(
                old and item.label and does_teach and old.label not in (None, item.label)
            )
            at = sites[item.digest]
            self.put(Label(item.digest, item.path, item.label, at, how, item.group, does_teach))
        if changed:
            log.warning(f"{table.path} replaces the earlier label of {first_few(changed, 3)}.")
        return answers

    def adopt_draws(self, other: "LabelStore") -> None:
        """Those of another run that go on from ours, so that its lists count here too."""
        for site, theirs in other.draws.items():
            own = self._site_of(theirs.digests[0], "") if theirs.digests else ""
            ours = self.draws.get(own, Draw()).digests[: self.reach(own)]
            if own and other.reach(site) > len(ours) and theirs.digests[: len(ours)] == ours:
                here = set(self._digests(own))
                self.draws |= {own: theirs} if here.issuperset(theirs.digests[len(ours) :]) else {}

    def rows_of(self, name: str) -> list[Label]:
        """The labels that stand in one of the run's own tables."""
        filled = self._tables.get(name, {}).values()
        return [self.labels[d]._replace(label=label) for d, label in filled if d in self.labels]

    def save(self, run: Path) -> None:
        """The table comes first. If only that is written, the next opening takes it for an edit."""
        rows = {own.path: (digest, str(own.label)) for digest, own in self.teaching().items()}
        if rows:
            write_labels(run / LABELS, ((path, label) for path, (_, label) in rows.items()))
        else:  # the other commands refuse a table of no images
            with explaining_write_errors(run / LABELS):
                (run / LABELS).unlink(missing_ok=True)
        self._tables[LABELS] = rows
        stored = StoredLabels(
            labels=[*self.labels.values()],
            draws=self.draws,
            withdrawn=sorted(self.withdrawn),
            learnt=sorted(self.learnt),
            classes=sorted(self.confirmed),
            to_teach=self.to_teach,
            priors=self.priors,
            tables=self._tables,
        )
        write_labels_file(run / LABEL_STORE, stored)

    def copy(self) -> "LabelStore":
        own = copy.copy(self)
        for name in ("labels", "draws", "withdrawn", "confirmed", "priors", "_tables"):
            setattr(own, name, getattr(self, name).copy())
        return own

    def for_a_new_run(self) -> "LabelStore":
        """Whose tables nobody has filled in yet."""
        own = self.copy()
        own._tables.clear()
        return own

    def _read_own(
        self, file: Path, classes: Sequence[str], root: str | None, columns: Columns
    ) -> LabelTable:
        """Old rows mean the images that they did. So does every row that afield itself wrote."""
        if len(read_label_text(file).strip().splitlines()) < 2:  # a header at the most
            return LabelTable(str(file), [])
        listed = {item.path: digest for digest, item in self.images.items()}
        known = {path: digest for path, (digest, _) in self._tables.get(file.name, {}).items()}
        known = self._moved(known) | known
        is_ours = file.name != LABELS or LABELS not in self._tables
        taught = () if columns.kind else (str(own.label) for own in self.teaching().values())
        added = dict.fromkeys([*classes, *taught])
        table = read_table(str(file), root, columns, [*added], listed, known, is_ours)
        for note in table.notes:
            log.warning(note)
        if lost := [f"{path} ({reason})" for path, reason in table.unreadable.items()]:
            log.warning(f"{file} has labels for what cannot be read: {first_few(lost, 3)}.")
        return table._replace(is_the_list=file.name == TO_LABEL)

    def _take_edits(self, name: str, table: LabelTable) -> None:
        before = dict(self._tables.get(name, {}).values())
        filled = [item for item in table.items if item.label is not None]
        if not filled and len(before) > 1:  # as a failed saving leaves it
            log.warning(
                f"{table.path} has lost all of its {len(before):,} labels. The run keeps them. To"
                " take some back, delete just their rows."
            )
            return
        for digest in before.keys() - {item.digest for item in filled}:
            if digest in self.labels and self.labels[digest].label == before[digest]:
                self.withdraw(digest)
        edited = table._replace(items=[i for i in filled if before.get(i.digest) != i.label])
        newest = {item.digest: self.dataset.sites[-1] for item in edited.items}
        self.add(edited, newest, "chosen" if name == TO_TEACH else "given")
        self._group(item for item in table.items if item.group)
        self._tables[name] = {item.path: (item.digest, str(item.label)) for item in filled}

    def _moved(self, digests: Mapping[str, str]) -> dict[str, str]:
        """By the paths that the rows are read as, if the images' folder has moved."""
        now = {path: self.images[own].path for path, own in digests.items() if own in self.images}
        return {new: digests[old] for old, new in now.items() if Path(new).name == Path(old).name}

    def _group(self, items: Iterable[Item]) -> None:
        for item in items:
            if item.digest in self.labels:
                self.labels[item.digest] = self.labels[item.digest]._replace(group=item.group)

    def _answers_in(self, table: LabelTable, site: str) -> list[str]:
        here = set(self._digests(site))
        labelled = [i.digest for i in table.items if i.label is not None and i.digest in here]
        if site not in self.draws:
            self.draws[site] = draws.draw_behind(labelled, here)
        order, reach, given = self.order(site).digests, self.reach(site), set(labelled)
        waiting = [d for d in order[reach:] if d in given or self._lacks(d)]
        found = draws.answers_among(waiting, labelled, table.is_the_list)
        earlier = [d for d in order[:reach] if d in given] if table.is_the_list or found else []
        if found:
            last = max(order.index(found[-1]) + 1, len(self.draws[site].digests))
            self.draws[site] = draws.start_of(self.order(site), last)
        return earlier + found

    def _site_of(self, digest: str, otherwise: str) -> str:
        known = self.labels.get(digest) or self.images.get(digest)
        return (known and known.site) or otherwise

    def _digests(self, site: str) -> list[str]:
        return [item.digest for item in self.population(site)]

    def _lacks(self, digest: str) -> bool:
        """A label that was confirmed at a glance teaches, but the draw asks for it again.

        One that the model learnt elsewhere could neither teach it nor measure it.
        """
        if digest in self.learnt:
            return False
        own = self.labels.get(digest)
        return own is None or own.label is None or not own.teaches or own.drawn == "confirmed"
