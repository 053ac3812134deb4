"""The images that `evaluate` is given: which may score a model, and which measure a site."""

from pathlib import Path
from typing import NamedTuple

from afield._console import log
from afield._encoders.cache import FeatureCache
from afield._encoders.features import Features
from afield._errors import UserError
from afield._images.forms import reading_notes
from afield._labels.reading import LabelTable
from afield._labels.samples import sample_at
from afield._labels.store import LabelStore
from afield._labels.tables import given_table
from afield._predict.model import Scoring
from afield._predict.predictor import RunPredictor
from afield._ranks import Ranks
from afield._readers.moved import load_dataset
from afield._store import run_folder
from afield._store.dataset import Dataset, Item
from afield._store.labels import BY_THE_USER, Drawn
from afield._store.model import FittedModel
from afield._tasks.sites import sites_of_labels

ON_A_TRAINING_SCORE = (
    "This is a training score: the model learnt from these images, so it says nothing about others."
)
_HOW_TO_LABEL = "Give class folders, or fill in a CSV's label column."


class Scored(NamedTuple):
    features: Features
    store: LabelStore  # of the run, which has taken in the labels
    table: LabelTable
    items: list[Item]  # those that are labelled, readable and not learnt from
    learnt: set[str]
    skipped: dict[str, str]
    sites: list[str]  # that the labels may measure
    answers_a_draw: bool
    is_a_runs: bool  # whether the table is some run's own
    has_new_labels: bool  # which the run's store should keep
    is_training_score: bool  # which is what a run's own sources, given alone, ask for

    def warn_of_the_chosen(self, is_left_out: bool) -> None:
        given = (self.store.labels.get(i.digest) for i in self.table.items if i.label is not None)
        if not (chosen := [own.digest for own in given if own and own.drawn == "chosen"]):
            return
        if is_left_out:
            mend = "They are left out."
        elif self.learnt.issuperset(chosen):
            mend = "Without them, this score is too high. The run's report has a fair one."
        else:
            mend = f"They lower this score. Measure with {run_folder.TO_LABEL}."
        log.warning(
            f"{len(chosen):,} of these images were chosen to teach, so they are harder than most."
            f" {mend}"
        )

    def check_left(self) -> None:
        path, labels = self.table.path, self.store.labels
        kinds = {labels[item.digest].drawn for item in self.items if item.digest in labels}
        is_the_runs_labels = self.is_a_runs and Path(path).name == run_folder.LABELS
        if is_the_runs_labels and not self.table.is_the_list and "chosen" in kinds:
            raise UserError(
                f"{path} holds images that were chosen to teach, and under ten random ones, so its"
                f" score would be too low. Label more with afield label, or in"
                f" {run_folder.TO_LABEL}."
            )
        check_unlearnt(self.items, self.learnt, path)


def labelled_in(table: LabelTable) -> list[Item]:
    for note in table.notes:
        log.warning(note)
    items = [item for item in table.items if item.label is not None]
    if not items and not table.unreadable:
        raise UserError(
            f"{table.path} has no labels to score against. {table.hint or _HOW_TO_LABEL}"
            " Use afield predict for unlabelled images."
        )
    return items


def check_unlearnt(items: list[Item], learnt: set[str], path: str) -> None:
    if learnt and not items:
        raise UserError(
            f"The model learnt from the label of every image in {path}, so they cannot score"
            " it. Give it others. Its report has any figure from validation or cross-validation."
        )
    if not items:
        raise UserError(f"None of the images in {path} can be read.")
    if learnt:
        log.warning(f"Left out, as the model learnt from their labels: {len(learnt):,} images.")


def images_to_score(predictor: RunPredictor, path: str, asked: Scoring) -> Scored:
    model = predictor.model
    features = Features(predictor.encoder, Ranks(), FeatureCache.if_filled(predictor.encoder))
    store = _store_of(predictor.folder, model, asked)
    table, origin = given_table(path, asked.root, asked.columns, model.card.classes, store, True)
    items, known = labelled_in(table), store.teaching().keys()
    sites, answers = _take_in(model, features, store, table, origin, asked)
    for note in reading_notes([item.path for item in items], predictor.decoding, "the input"):
        log.warning(note)
    gone = features.preload({item.digest: item.path for item in items})
    skipped = table.unreadable | {i.path: gone[i.digest] for i in items if i.digest in gone}
    learnt = predictor.learnt_among(given := {item.digest for item in items} - gone.keys())
    sources = {item.digest for item in (*store.dataset.train, *store.dataset.validation)}
    if is_training_score := bool(learnt) and given <= sources and not asked.random:
        learnt = set()
    skipped = {table.as_given.get(file, file): reason for file, reason in skipped.items()}
    for file, reason in skipped.items():
        log.warning(f"Skipping {file}: {reason}.")
    items = [item for item in items if item.digest not in gone and item.digest not in learnt]
    is_new = bool(store.teaching().keys() - known)
    flags = answers, bool(origin), is_new, is_training_score
    return Scored(features, store, table, items, learnt, skipped, sites, *flags)


def _store_of(run: Path, model: FittedModel, asked: Scoring) -> LabelStore:
    if (run / run_folder.IMAGES).is_file():
        try:
            dataset = load_dataset(run / run_folder.IMAGES)
            return LabelStore.open(run, dataset, model.card.labels, kind=asked.columns.kind)
        except UserError as error:
            log.warning(f"The run's own labels are left aside. {error}")
    return LabelStore(Dataset.empty(model.card.classes))


def _take_in(
    model: FittedModel,
    features: Features,
    store: LabelStore,
    table: LabelTable,
    origin: LabelStore | None,
    asked: Scoring,
) -> tuple[list[str], bool]:
    """Returns the sites that the labels may measure, and whether they answer a random draw."""
    if not store.dataset.sites:
        return [], False
    if origin:
        store.adopt_draws(origin)
    own = [item for item in table.items if asked.random or item.digest in store.images]
    sites = sites_of_labels(model, features, store, own)
    drawn: Drawn = "tested" if asked.random else "given"
    answers = store.add(table._replace(items=own), sites, drawn, teaches=False)
    labels = [store.labels[i.digest] for i in own if i.label is not None]
    is_drawn = bool(answers) or (origin is not None and any(o.drawn == "random" for o in labels))

    def is_measured_by_it(site: str) -> bool:
        kinds = {own.drawn for own in labels if own.site == site}
        is_whole = sample_at(store, site, to_score=True).kind == "all"
        return is_whole or bool(kinds & {*BY_THE_USER}) or (is_drawn and "random" in kinds)

    return [*filter(is_measured_by_it, dict.fromkeys(own.site for own in labels))], is_drawn
