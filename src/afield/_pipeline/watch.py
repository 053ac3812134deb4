"""`watch`: for each batch of images, whether it has shifted, and what to expect of the model."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from afield._console import command, log, progress
from afield._errors import UserError, first_few
from afield._images.decode import Unreadable
from afield._images.near_copies import near_sets, sketches_of
from afield._pipeline.hub import model_folder
from afield._pipeline.predict import load
from afield._pipeline.site import load_adaptable_card
from afield._predict.predictor import Predictor
from afield._predict.sources import StrPath, expand, scratch
from afield._readers.notebook.in_memory import Data, as_paths
from afield._store.metrics import read_site_metrics
from afield._tasks.base import Batch
from afield._tasks.table import task_named

_MOST_IMAGES = 2000  # of a batch


def watch(
    model: StrPath,
    batches: Data,
    *,
    site: str | None = None,
    root: StrPath | None = None,
    image_column: str | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Tell whether batches of new images are still like those that a model knows.

    It needs no labels. A batch of over 2,000 images is judged by a random sample of that size.

    Args:
        model: A `Run`, or any folder that holds model.json and model.safetensors.
        batches: A list with a folder, a table or a collection of images for each batch, or one
            such batch alone. Arrays must be RGB, not OpenCV's BGR.
        site: The one site to compare with, whose head then predicts. The default is all of them.
        root: Where the paths in a table start.
        image_column: The column of a table that holds the images.
        device: "auto", which is the default, "cpu", "cuda", "cuda:N" or "mps".

    Returns:
        The dict that `afield watch --json` prints. Its "batches" has a dict for each batch, with
        its "path", a "status" of "same" or "shifted", and from a classifier an "estimate" of
        the accuracy on it.

    Example:
        >>> found = afield.watch("runs/lima", ["photos/lima", "photos/oslo"])
        >>> shifted = [batch["path"] for batch in found["batches"] if batch["status"] == "shifted"]
    """
    task = task_named(load_adaptable_card(saved := model_folder(model), "be watched").task)
    predictor = load(saved, device=device or "auto")._at(site)._run("watch it")
    if not predictor.model.densities:
        mend = command("adapt", os.fspath(model), "--target", "USUAL_IMAGES", "--out", "NEW_RUN")
        raise UserError(
            f"{os.fspath(model)} does not record what its images are like, as it is from an earlier"
            f" afield or had very few. Show it ten or more, and watch the new run: {mend}"
        )
    with scratch() as folder:
        if not (paths := as_paths(batches, folder, "batch", os.fspath(root) if root else None)):
            raise UserError("Name at least one batch of images to watch.")
        # All are read first, so that a wrong path costs no wait.
        files = [[str(source) for source in expand(path, root, image_column)] for path in paths]
        names = [Path(path).stem if Path(path).parent == folder else path for path in paths]
        sampled = (_sampled(predictor, name, own) for name, own in zip(names, files, strict=True))
        return task.watch(predictor.model, sampled, site, read_site_metrics(saved))


def _sampled(predictor: Predictor, batch: str, files: list[str]) -> Batch:
    sample = [files[n] for n in np.random.default_rng(0).permutation(len(files))[:_MOST_IMAGES]]
    rows, skipped = {}, []
    with progress(f"Watching {batch}", len(sample)) as advance:
        for path, row in predictor.each(sample, lambda outputs: outputs["features"]):
            if isinstance(row, Unreadable):
                skipped.append(f"{path} ({row})")
            else:
                rows[str(path)] = row
            advance()
    if not rows:
        raise UserError(f"None of the images in {batch} can be read: {first_few(skipped, 3)}.")
    if skipped:
        log.warning(f"Skipping {len(skipped):,} images: {first_few(skipped, 3)}.")
    sets = near_sets(sketches_of({path: path for path in rows})[0])
    copies = {path for own in sets for path in own[1:]}
    distinct = [n for n, path in enumerate(rows) if path not in copies]
    return Batch(batch, [*rows], np.stack([*rows.values()]), len(files) - len(skipped), distinct)
