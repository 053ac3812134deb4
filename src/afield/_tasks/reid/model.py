"""A model that finds the same identity in a gallery."""

import os
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import Any

import numpy as np

from afield._arrays import Array, top_k
from afield._console import log, progress
from afield._errors import UserError
from afield._images.decode import Unreadable
from afield._predict.model import Model, Scoring
from afield._predict.prediction import Prediction
from afield._predict.predictor import Outputs
from afield._readers.records import Record
from afield._store.label_files import inert_path
from afield._store.model import FittedModel
from afield._tasks.reid.matching import check_reranking, comparer, score_matches
from afield._tasks.reid.reading import read_gallery, read_test_set

_MATCHES = 5


class Matcher(Model):
    _names = ("embedding",)

    @classmethod
    def _outputs(cls, model: FittedModel, features: Array) -> Outputs:
        return {"embedding": model.neck.embedding(features)}

    def _decoder(
        self, gallery: str | None = None, root: str | None = None, rerank: int = 0
    ) -> Callable[[Outputs], Iterable[Prediction]]:
        if not gallery:
            raise UserError(
                "This model matches identities. Name the known ones with --gallery PATH."
            )
        check_reranking(rerank, len(records := read_gallery(gallery, root)))
        known, embeddings = self._embed_all(records, {})
        compare = comparer(embeddings, rerank)

        def nearest(outputs: Outputs) -> Iterator[Prediction]:
            similarities = compare(outputs["embedding"])
            found = top_k(similarities, min(_MATCHES, len(known)))
            for own, rows in zip(similarities, found, strict=True):
                matches = tuple((known[row].path, float(own[row])) for row in rows)
                label = known[rows[0]].label or os.path.basename(matches[0][0])
                yield Prediction(None, label, min(max(matches[0][1], 0.0), 1.0), None, matches)

        return nearest

    def _more_columns(self, details: bool) -> list[str]:
        if details:
            raise UserError("This model matches identities, and --details is for a classifier.")
        return [f"{name}{n + 1}" for n in range(_MATCHES) for name in ("match", "similarity")]

    def _more_cells(self, prediction: Prediction) -> list[str]:
        return [
            cell for path, near in prediction.matches for cell in (inert_path(path), f"{near:.6f}")
        ]

    def _evaluate(self, path: str, asked: Scoring) -> dict[str, Any]:
        root, columns, rerank = asked[:3]
        skipped: dict[str, str] = {}
        parts = read_test_set(path, root, columns)
        check_reranking(rerank, len(parts[1]))
        queries, gallery = (self._embed_all(part, skipped) for part in parts)
        scores = score_matches(*queries, *gallery, rerank)
        if not scores["queries"]:
            raise UserError(
                f"No query in {path} has a match in the gallery from another camera. Each identity"
                " needs two images or more."
            )
        return {**scores, "skipped": skipped}

    def _embed_all(
        self, records: list[Record], skipped: dict[str, str]
    ) -> tuple[list[Record], Array]:
        kept, rows = [], []
        results = self._predictor.each((own.path for own in records), itemgetter("embedding"))
        with progress("Embedding", len(records)) as advance:
            for record, (_, row) in zip(records, results, strict=True):
                if isinstance(row, Unreadable):
                    skipped[record.path] = str(row)
                    log.warning(f"Skipping {record.path}: {row}.")
                else:
                    kept.append(record)
                    rows.append(row)
                advance()
        if not kept:
            raise UserError("None of the queries or of the gallery's images can be read.")
        return kept, np.stack(rows)
