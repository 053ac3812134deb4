"""Whatever a person does, in any order, no label is lost or strays, and no promise is idle."""

import os
import random
import time

import pytest

import afield
from afield._apps.label.command import open_session
from afield._images.decode import digest_of
from afield._labels.store import LabelStore
from afield._readers.moved import load_dataset
from afield._store.card import load_card
from afield._store.model import load_model
from places import labelled, rows_in, shipped, truth_of, write_site, write_table
from support import CLASSES

STEPS = 14


class Person:
    """Keeps their own account of what the newest run must know."""

    def __init__(self, model, root, seed, cli):
        self.root, self.random, self.cli, self.made = root, random.Random(seed), cli, 0
        self.folders = {own: write_site(root / own, own, 90) for own in ("north", "south")}
        self.place_of = {digest_of(str(f)): n for n in self.folders for f in self.files(n)}
        self.draws = seed % 2 == 0  # the others never answer a random draw
        self.labels, self.learnt, self.drawn = {}, set(), set()
        self.run, self.place = model, "north"
        self.adapt(target=self.folders["north"], max_error=0.4)

    def steps(self):
        if not (self.run / "images.json").exists():
            return [self.adapt_to_a_site, self.adapt_to_a_part]
        steps = [self.adapt, self.adapt_to_a_site, self.adapt_to_a_part, self.ship]
        steps += [self.renumber, self.delete, self.evaluate_picked, self.give_picked]
        steps += [self.edit_by_hand] * 2 * (self.run / "labels.csv").exists()
        steps += [self.use_the_page] * 2
        if not self.are_lists_stale:
            steps += [self.fill_in_to_teach]
            steps += [self.fill_in_to_label, self.give_a_copy, self.evaluate_a_copy] * self.draws
        return steps

    def fill_in_to_label(self):
        self.drawn.add(self.place)
        self.fill_in("to-label.csv")

    def fill_in_to_teach(self):
        self.fill_in("to-teach.csv")

    def give_a_copy(self):
        self.drawn.add(self.place)
        self.adapt(labels=self.fill_in("to-label.csv", self.new_path(".csv")))

    def evaluate_a_copy(self):
        self.drawn.add(self.place)
        table = self.fill_in("to-label.csv", self.new_path(".csv"), skips=0)
        assert self.cli("evaluate", self.run, table).status == 0

    def give_picked(self):
        table = self.picked()
        self.note(table)
        self.adapt(labels=table)

    def evaluate_picked(self):
        assert self.cli("evaluate", self.run, self.picked()).status == 0

    def edit_by_hand(self):
        """The rows mean the images that they did, whatever has become of their names."""
        digests = {own.path: own.digest for own in self.store().rows_of("labels.csv")}
        rows = [*rows_in(self.run / "labels.csv").items()]
        self.random.shuffle(rows)
        if len(rows) > 2:
            (dropped, _), (changed, _), *rows = rows
            rows.append((changed, label := self.random.choice(CLASSES)))
            self.labels[digests[changed]] = label
            del self.labels[digests[dropped]]
            self.learnt.discard(digests[dropped])
        write_table(self.run / "labels.csv", rows)

    def use_the_page(self):
        queue = open_session(self.run).queues["target"]
        for _ in range(self.random.randint(3, 8)):
            offer = queue.lease("tab")[0]
            is_skipped = self.random.random() < 0.1 or (offer.kind == "random" and not self.draws)
            label = None if is_skipped else truth_of(queue.images[offer.digest].path)
            queue.answer("tab", offer.digest, label, None)
            self.labels |= {offer.digest: label} if label else {}
            self.drawn |= {self.place} if label and offer.kind == "random" else set()
        queue.learner.alone(lambda: None)

    def adapt_to_a_site(self):
        self.place = self.random.choice([*self.folders])
        self.adapt(target=self.folders[self.place])

    def adapt_to_a_part(self):
        self.adapt(target=self.random.sample(self.files(self.place), 50))

    def renumber(self):
        files = self.files(self.random.choice([*self.folders]))
        aside = [file.rename(file.with_suffix(".old")) for file in files]
        for n, file in enumerate(self.random.sample(aside, len(aside))):
            file.rename(file.with_name(f"{n:04}.png"))
        self.are_lists_stale = True

    def delete(self):
        for file in self.random.sample(self.files(self.place), 2):
            file.unlink()
        self.are_lists_stale = True

    def ship(self):
        self.run, self.labels = shipped(self.run, self.new_path()), {}

    def adapt(self, **options):
        run = afield.adapt(self.run, out=self.new_path(), **options)
        self.run, self.are_lists_stale = run.path, False
        for path, label in rows_in(self.run / "labels.csv").items() if self.labels else ():
            assert not os.path.exists(path) or self.labels[digest_of(path)] == label
        if "The old head stays" not in str(run.metrics["head"]):
            self.learnt |= {own for own in self.labels if self.place_of[own] == self.place}

    def check(self):
        model = load_model(self.run, load_card(self.run))[0]
        assert model.learnt_among(self.learnt) == self.learnt
        for card, *_ in model.heads:
            assert not (card.measured or card.review.guarantee) or card.site in self.drawn
        if (self.run / "images.json").exists():
            teaching = self.store().teaching()
            assert {digest: own.label for digest, own in teaching.items()} == self.labels
            assert all(own.site == self.place_of[digest] for digest, own in teaching.items())
            for site, own in afield.Run(self.run).metrics["sites"].items():
                assert site in self.drawn or not (own["measured"] or own["guarantee"])

    def store(self):
        return LabelStore.open(self.run, load_dataset(self.run / "images.json"), CLASSES)

    def fill_in(self, name, out=None, skips=0.15):
        """Only rows that have no label yet. Those that another table has answered stay empty."""
        before, rows = rows_in(self.run / name), []
        wanted = self.random.randint(12, 20)
        for path, label in before.items():
            is_open = not label and digest_of(path) not in self.labels
            if is_open and wanted and self.random.random() >= skips:
                self.labels[digest_of(path)] = label = truth_of(path)
                wanted -= 1
            elif out:
                label = ""
            rows.append((path, label))
        return write_table(out or self.run / name, rows)

    def picked(self):
        """One class's images, which no draw would give."""
        name, files = self.random.choice(CLASSES), self.files(self.place)
        new = (
            file for file in files if digest_of(str(file)) not in self.labels.keys() | self.learnt
        )
        table = labelled(
            self.new_path(".csv"), [f for f in new if truth_of(f) == name][:12] or files[:1]
        )
        os.utime(table, (later := time.time() + 60, later))  # than any renaming, on any clock
        return table

    def note(self, table):
        self.labels |= {digest_of(path): label for path, label in rows_in(table).items()}

    def files(self, place):
        return sorted(self.folders[place].iterdir())

    def new_path(self, suffix=""):
        self.made += 1
        return self.root / f"{self.made}{suffix}"


@pytest.mark.parametrize("seed", [1, 3, 8, 20])
def test_any_sequence(field, tmp_path, cli, seed):
    person, done = Person(shipped(field.first, tmp_path / "sent"), tmp_path, seed, cli), []
    for _ in range(STEPS):
        done.append((step := person.random.choice(person.steps())).__name__)
        try:
            step()
            person.check()
        except Exception as error:
            error.add_note(" > ".join(done))
            raise
