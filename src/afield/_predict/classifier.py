"""A model that names classes."""

from collections.abc import Iterable, Iterator
from typing import Any

from torch import Tensor

from afield._console import log, progress
from afield._data.decode import Source, Unreadable
from afield._data.reading import read_path, unify_classes
from afield._errors import UserError, first_few
from afield._judgement.scores import score
from afield._predict.model import Model
from afield._predict.prediction import Prediction


class Classifier(Model):
    def _stream(
        self, sources: Iterable[Source], gallery: str | None = None, root: str | None = None
    ) -> Iterator[Prediction]:
        if gallery:
            raise UserError("--gallery is for models trained with --task reid. Leave it out.")
        labels = self._card.labels
        return (
            Prediction(path, None, None, str(answer))
            if isinstance(answer, Unreadable)
            else Prediction(path, labels[answer[0]], answer[1])
            for path, answer in self._each(sources, self._decide)
        )

    def _decide(self, embedded: Tensor) -> Iterable[tuple[int, float]]:
        indices, confidences = self._card.decide(self._network.classify(embedded)[1])
        return zip(indices.tolist(), confidences.tolist(), strict=True)

    def _evaluate(self, path: str, root: str | None) -> dict[str, Any]:
        reading = read_path(path, root=root, classes=self.classes)
        for note in (*reading.notes, *unify_classes([reading], self.classes)):
            log.warning(note)
        records = [record for record in reading.records if record.label is not None]
        if not records:
            raise UserError(
                f"{reading.path} has no labels to score against. Give class folders, or fill in a"
                " CSV's label column. Use afield predict for unlabelled images."
            )
        index_of = {label: index for index, label in enumerate(self._card.labels)}
        rows, skipped = [], {}
        with progress("Scoring", len(records)) as advance:
            for record, result in zip(records, self._stream(r.path for r in records), strict=True):
                if result.label is None:
                    skipped[record.path] = result.error
                    log.warning(f"Skipping {record.path}: {result.error}.")
                else:
                    rows.append((record.label, index_of[result.label], record.domain))
                advance()
        if not rows:
            raise UserError(f"None of the images in {reading.path} can be read.")
        scores = score(self._card, *zip(*rows, strict=True))
        if not scores["images"]:
            raise UserError(
                f"{reading.path} has none of the model's classes. It has"
                f" {first_few(scores['unseen_classes'])}; the model knows"
                f" {first_few(self.classes)}."
            )
        return {**scores, "skipped": skipped}
