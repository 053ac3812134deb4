"""From a finished run's files to its page."""

import os
import shlex
import tomllib
from pathlib import Path

import jinja2

from afield._data.dataset import Dataset, load_dataset
from afield._engine import run_folder
from afield._engine.history import read_history
from afield._engine.outputs import read_matches, read_outputs
from afield._errors import UserError
from afield._files import damaged, read_text, write_atomically
from afield._model.card import Card, load_card
from afield._report import charts
from afield._report.findings import Findings
from afield._report.pictures import data_address, match_strip, sheets
from afield._tasks.table import TASKS


def report(run: str | os.PathLike[str]) -> Path:
    """Write RUN/report.html from the files of a finished run. Returns its path."""
    folder = Path(run)
    card = load_card(folder)
    if not (folder / run_folder.METRICS).is_file():
        raise UserError(
            f"{folder} has no {run_folder.METRICS}. A report needs the whole folder of a finished "
            "run; afield resume finishes one."
        )
    dataset = load_dataset(folder / run_folder.IMAGES)
    findings = _FINDINGS[card.task](card, dataset, folder / run_folder.OUTPUTS)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("afield._report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["percent"] = _percent
    try:
        config = tomllib.loads(read_text(folder / run_folder.CONFIG, most_bytes=1 << 20))
        page = templates.get_template(f"{card.task}.html").render(
            name=folder.resolve().name,
            run=shlex.quote(str(folder)),
            card=card,
            task=TASKS[card.task],
            config=config,
            dataset=dataset,
            metrics=run_folder.read_metrics(folder),
            findings=findings,
            sheets=sheets(dataset, card.preprocessing.size),
            curves=charts.curves(read_history(folder / run_folder.HISTORY)),
            pictures=_method_pictures(folder, config["train"]["method"]),
        )
    except (jinja2.UndefinedError, KeyError, TypeError, ValueError) as error:
        raise damaged(folder, error) from None
    write_atomically(folder / run_folder.REPORT, page)
    return folder / run_folder.REPORT


def _answers(card: Card, dataset: Dataset, file: Path) -> object:
    return Findings(card, dataset, read_outputs(file, dataset, len(card.labels)))


def _matches(card: Card, dataset: Dataset, file: Path) -> object:
    return [match_strip(*found, card.preprocessing.size) for found in read_matches(file, dataset)]


_FINDINGS = {"classify": _answers, "reid": _matches}  # what each task's template draws


def _method_pictures(folder: Path, methods: str) -> dict[str, str]:
    names = [name.strip() for name in methods.lower().split("+") if name.strip().isidentifier()]
    files = {name: run_folder.picture_file(folder, name) for name in names}
    return {
        name: data_address(file.read_bytes(), "png")
        for name, file in files.items()
        if file.is_file() and not file.is_symlink()
    }


def _percent(share: float | None, digits: int = 1) -> str:
    return "–" if share is None else f"{share:.{digits}%}"
