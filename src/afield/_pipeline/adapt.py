"""`adapt`: from a saved model, a target and any labels to a new run."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from afield._config.recipes import anchored
from afield._console import command, options
from afield._errors import UserError
from afield._evaluation.review import ReviewConfig
from afield._files import write_atomically
from afield._heads.priors import as_priors
from afield._names import spelled_out
from afield._pipeline.adapt_folder import check_out, claimed
from afield._pipeline.engines import engine_for
from afield._pipeline.finish import finish
from afield._pipeline.hub import model_folder
from afield._pipeline.run import Run
from afield._pipeline.site import Given, load_adaptable_card, open_model, open_sites
from afield._predict.sources import StrPath
from afield._readers.notebook.in_memory import Data, as_paths
from afield._readers.records import Columns
from afield._store import formats, run_folder
from afield._tasks.sites import Deployment
from afield._tasks.table import task_named


def adapt(
    model: StrPath,
    *,
    out: StrPath,
    target: Data = None,
    labels: Data = None,
    random: bool = False,
    priors: Mapping[str, float] | None = None,
    new_classes: str | Sequence[str] = (),
    max_error: float | None = None,
    recall: Mapping[str, float] | None = None,
    root: StrPath | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    group: str | None = None,
    device: str | None = None,
) -> Run:
    """Fit a model's last layer to new images or new labels, and save it as a new run.

    No source image is needed, and the model that you give is not changed. Images may be given in
    any form that `train` takes. Arrays must be RGB, not OpenCV's BGR.

    Args:
        model: A `Run`, or any folder that holds model.json and model.safetensors.
        out: The folder to write to. It must not hold a run, unless `adapt` was stopped there.
        target: Images from where the model will be used, whose labels only score it. Each path
            is a site, or joins one that it is like. The default is the run's own target.
        labels: Labelled target images to learn from. A label that the model lacks becomes a class.
        random: States that those images were drawn at random from the target, so that they may
            measure the model and guarantee its thresholds. afield knows that of its own lists.
        priors: Roughly how common some classes are in the target, as in {"defective": 0.02}.
            They are saved for its site.
        new_classes: New labels that you do mean, though they look like typing mistakes.
        max_error, recall: They set which answers are marked "unsure", as in `train`. What was
            asked of the earlier model holds unless you ask anew.
        root: Where the paths in a table start, or where the run's images are if they moved.
        image_column, label_column: The columns of a table that hold the images and the labels.
        group: A column, such as a patient, whose rows are held out together to measure the model.
        device: "auto", which is the default, "cpu", "cuda", "cuda:N" or "mps".

    Returns:
        The new `Run`.

    Example:
        >>> run = afield.adapt("runs/lima", target="photos/oslo", out="runs/oslo")
        >>> afield.load(run).classes
        ['cat', 'dog']
    """
    folder, saved = Path(out), model_folder(model)
    check_out(folder, saved)
    review = _wanted(max_error, recall)
    inputs, start = folder / run_folder.INPUTS, os.fspath(root) if root else None
    given = Given(
        as_paths(target, inputs, "target", start),
        as_paths(labels, inputs, "labels", start),
        [new_classes] if isinstance(new_classes, str) else list(new_classes),
        start,
        Columns(image_column, label_column, group),
        random,
        priors=as_priors(priors),
    )
    if random and not given.labels:
        raise UserError("--random says how the images of --labels were drawn. Give those too.")
    card = load_adaptable_card(saved, "be adapted")
    task_named(card.task).check_wishes(review, given.priors, given.new_classes)
    engine = engine_for(card, device or "auto")
    with engine.running() as ranks:
        deployment = open_sites(saved, *open_model(saved, card, engine, ranks), given)
        images = (item.path for item in deployment.store.dataset.target)
        run_folder.check_apart(folder, given.target, images)
        return write_adapted(folder, saved, given, deployment, review)


def write_adapted(
    folder: Path, saved: Path, given: Given, deployment: Deployment, review: ReviewConfig
) -> Run:
    outcome = task_named(deployment.model.card.task).adapt(deployment, review)
    ranks = deployment.features.ranks
    reading = {"root": given.root, **given.columns.options}
    origin: dict[str, Any] = {
        "model": os.fspath(saved),
        **{key: list(getattr(given, key)) for key in ("target", "labels", "new_classes")},
        **review.model_dump(exclude_defaults=True),
        **{key: value for key, value in reading.items() if value},
        **({"priors": dict(given.priors)} if given.priors else {}),
        **({"random": True} if given.random else {}),
    }
    # As in a trained run, the paths of the images hold from any folder.
    recorded = anchored({"data": origin}, Path.cwd())["data"]
    recipe = spelled_out(tomli_w.dumps({"format": formats.RECIPE.version, "adapt": recorded}))
    adapted = {"model": origin["model"], "command": _command(**origin)}
    about = {"method": "adapt", "adapted": adapted}
    with contextlib.ExitStack() as held:
        ranks.on_first(lambda: held.enter_context(claimed(folder, saved)))
        ranks.on_first(
            lambda: write_atomically(folder / run_folder.IMAGES, outcome.dataset.to_json())
        )
        ranks.on_first(lambda: write_atomically(folder / run_folder.CONFIG, recipe))
        finish(folder, outcome, deployment.features, about, with_report=True)
    return Run(folder)


def _wanted(max_error: float | None, recall: Mapping[str, float] | None) -> ReviewConfig:
    try:
        return ReviewConfig(max_error=max_error, recall=dict(recall or {}))
    except ValidationError:
        raise UserError(
            "--max-error and --recall take a share between 0 and 1, such as 0.05 for 5%."
        ) from None


def _command(model: str, new_classes: list[str], **others: object) -> str:
    return command("adapt", model, *options(**others, new_class=new_classes, out="NEW_RUN"))
