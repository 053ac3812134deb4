"""From a finished run's files to its page."""

import os
from pathlib import Path
from typing import Any

from afield._console import command
from afield._errors import UserError
from afield._files import damaged, write_atomically
from afield._readers.moved import load_dataset
from afield._report import charts
from afield._report.earlier import thumbnails_in
from afield._report.model_card import write_model_card
from afield._report.pictures import data_address, sheets
from afield._report.render import render
from afield._report.thumbnails import Thumbnails
from afield._store import run_folder
from afield._store.card import load_card
from afield._store.metrics import read_log, read_recorded_settings
from afield._store.run_folder import unused_name
from afield._tasks.table import task_named


def report(run: str | os.PathLike[str], *, root: str | os.PathLike[str] | None = None) -> Path:
    """Write a finished run's report.html and model card again, from the files in its folder.

    Args:
        run: A `Run`, or its whole folder. The model's two files alone are not enough.
        root: Where the run's images are, if they moved.

    Returns:
        The path of the page.

    Example:
        >>> afield.report("runs/lima").name
        'report.html'
    """
    folder = Path(run)
    card = load_card(folder)
    if not (folder / run_folder.METRICS).is_file():
        how = "the same adapt again" if run_folder.is_stopped_adapt(folder) else "afield resume"
        raise UserError(
            f"{folder} has no {run_folder.METRICS}. A report needs the whole folder of a finished "
            f"run; {how} finishes one."
        )
    dataset = load_dataset(folder / run_folder.IMAGES, os.fspath(root) if root else None)
    recipe = read_recorded_settings(folder / run_folder.CONFIG)
    history = read_log(folder / run_folder.HISTORY)
    again = command("train", "--recipe", folder / run_folder.CONFIG, "--out", unused_name(folder))
    task = task_named(card.task)
    findings, rows_of_pictures = task.report_values(folder, card, dataset)
    values: dict[str, Any] = {
        "name": folder.resolve().name,
        "card": card,
        "task": task,
        "recipe": recipe,
        "dataset": dataset,
        "repeat": again if recipe.train else None,
        **findings,
        "sheets": sheets(dataset, card.preprocessing),
        "steps": int(history[-1]["step"]) if history else 0,
        "curves": charts.curves(history) if len(history) > 1 else [],
        "pictures": _method_pictures(folder, recipe.train.method if recipe.train else ""),
    }
    file, store = folder / run_folder.REPORT, folder / run_folder.THUMBNAILS
    if store.exists():
        thumbnails = Thumbnails.read(store)
    elif file.exists():
        rows = [*(tiles for _, _, tiles in values["sheets"]), *rows_of_pictures()]
        thumbnails = thumbnails_in(file, dataset, rows)
    else:
        thumbnails = Thumbnails()
    shown = [run_folder.picture_file(folder, name).name for name in values["pictures"]]
    shown += [run_folder.HISTORY] * bool(values["curves"])
    shown += [run_folder.EXPLANATIONS] * bool(values.get("reasons"))
    if file.exists() and (lost := set(thumbnails.drawn_from) - set(shown)):
        raise UserError(
            f"{file} is left as it is, because a new one would show less: {min(lost)} is missing"
            " from the run. Put it back, or delete that report to get one without."
        )
    thumbnails.drawn_from = shown
    page = render(task.template, thumbnails.address_of, unmatched=thumbnails.unmatched, **values)
    thumbnails.write(store)  # first, as the earlier page may hold the only other copies
    write_atomically(file, page)
    titles = {task.headline: task.metrics[task.headline], **task.metrics}
    try:
        write_model_card(
            folder, card, run_folder.read_metrics(folder), titles, not task.plain_metrics
        )
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged(folder / run_folder.METRICS, repr(error)) from None
    return file


def _method_pictures(folder: Path, methods: str) -> dict[str, str]:
    names = [name.strip() for name in methods.lower().split("+") if name.strip().isidentifier()]
    files = {name: run_folder.picture_file(folder, name) for name in names}
    return {
        name: data_address(file.read_bytes(), "png")
        for name, file in files.items()
        if file.is_file() and not file.is_symlink()
    }
