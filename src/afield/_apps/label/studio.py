"""A run's images to label, as tasks for Label Studio. Its export comes back through `adapt`."""

import itertools
import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

from afield._console import command, log, quoted, say
from afield._errors import UserError
from afield._files import write_atomically
from afield._pipeline.engines import engine_for
from afield._pipeline.site import Given, load_adaptable_card, open_model, open_sites
from afield._ranks import Ranks
from afield._readers.records import LISTED
from afield._store import run_folder
from afield._store.card import Card
from afield._tasks.multilabel.reading import NONE, parts_of
from afield._tasks.table import task_named

_CONTROL, _IMAGE = "label", "image"


def write_tasks(run: Path, out: Path, device: str, site: str | None) -> None:
    """Images that teach take turns with random ones, which get no suggestion."""
    config = out.with_suffix(".xml")
    if out.suffix.lower() != ".json" or not out.parent.is_dir():
        raise UserError(f"Cannot write {out}: name a file ending in .json in a folder that exists.")
    for file in (own for own in (out, config) if os.path.lexists(own)):
        raise UserError(f"{file} exists, and may hold labels. Choose another name.")
    card = load_adaptable_card(run, "learn from labels")
    if not (run / run_folder.IMAGES).is_file():
        raise UserError(f"{run} is a model without its run. Adapt it to a --target first.")
    model, features = open_model(run, card, engine_for(card, device), Ranks())
    deployment, task = open_sites(run, model, features, Given(site=site)), task_named(card.task)
    store, site, count = deployment.store, deployment.sites[-1], run_folder.ROWS_TO_LABEL // 2
    lesson = task.pupil(deployment, site).lesson(store.copy(), 2 * count)
    with run_folder.locked(run):
        count = min(count, (len(store.population(site)) - len(store.teaching(site)) + 1) // 2)
        random = store.next_drawn(site, lesson.strata, count)
        store.save(run)
    chosen = [d for d in lesson.order if d in store.images and d not in {*random, *store.learnt}]
    pairs = itertools.zip_longest(chosen[:count], random)
    paths = {digest: store.images[digest].path for pair in pairs for digest in pair if digest}
    if not paths:
        raise UserError(f"Every image of {site} has a label.")
    # Label Studio wants the images in a folder below its root.
    folder = Path(os.path.commonpath([os.path.dirname(path) for path in paths.values()]))
    tasks = []
    for digest, path in paths.items():
        address = quote(os.fsencode(Path(path).relative_to(folder.parent).as_posix()))
        data = {_IMAGE: f"/data/local-files/?d={address}", "path": path}
        tasks.append({"data": data | {LISTED: "random" if digest in random else "chosen"}})
        if digest not in random and (guess := lesson.suggestions.get(digest)):
            tasks[-1]["predictions"] = [_prediction(task.widget, guess)]  # type: ignore[assignment]
    write_atomically(config, _interface(task.widget, card))
    write_atomically(out, json.dumps(tasks, indent=1) + "\n")
    log.info(f"{out} has {len(tasks):,} tasks, of which {len(random):,} are drawn at random.")
    later = run_folder.unused_name(run)
    say(
        "1. Start Label Studio:",
        "  LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true"
        f" LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={quoted(str(folder.parent))} label-studio",
        f"2. Make a project whose labeling interface is the code in {config}.",
        f"3. Add {folder} as a local storage, and do not sync it. Import {out}.",
        "4. Label the tasks in their order, export them as JSON, and:",
        f"  {command('adapt', run, '--labels', 'EXPORT.json', '--out', later)}",
    )


def _prediction(widget: str, guess: str) -> dict[str, Any]:
    kind, value = "choices", (parts_of(guess) or [NONE]) if widget == "tags" else [guess]
    result = {"from_name": _CONTROL, "to_name": _IMAGE}
    if widget == "number":
        result |= {"type": "number", "value": {"number": float(guess)}}  # type: ignore[dict-item]
    else:
        result |= {"type": kind, "value": {kind: value}}  # type: ignore[dict-item]
    return {"model_version": "afield", "result": [result]}


def _interface(widget: str, card: Card) -> str:
    view, control = ElementTree.Element("View"), {"name": _CONTROL, "toName": _IMAGE}
    ElementTree.SubElement(view, "Image", name=_IMAGE, value=f"${_IMAGE}", zoomControl="true")
    if widget == "number":
        ElementTree.SubElement(view, "Number", control, required="true")
    else:
        how = "multiple" if widget == "tags" else "single"
        choices = ElementTree.SubElement(view, "Choices", control, choice=how, required="true")
        for name in (*card.labels, *[NONE] * (widget == "tags")):
            ElementTree.SubElement(choices, "Choice", value=name)
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode") + "\n"
