"""What can be known to be wrong before any cell runs."""

import os
from pathlib import Path

import torch

from afield._bench.cell import Cell
from afield._bench.plan import Plan
from afield._config.config import Config
from afield._config.methods import is_auto
from afield._dataset.roles import Roles
from afield._dataset.splits import class_names
from afield._errors import UserError
from afield._pipeline.auto.candidates import likely_model
from afield._tasks.table import task_named
from afield._torch_engine.backbones import load_backbone
from afield._torch_engine.hardware import choose_hardware


def check_out(out: Path, data: Path) -> None:
    if Path(os.path.realpath(out)).is_relative_to(os.path.realpath(data)):
        raise UserError(
            f"{out} lies in {data}, where its pictures would be read as data. Choose another --out."
        )
    for folder in (out / "cells", out / "tables"):
        nearest = next(p for p in (folder, *folder.absolute().parents) if os.path.lexists(p))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise UserError(f"{nearest} is not a folder that can be written. Choose another --out.")


def check_plan(plan: Plan) -> None:
    checksums: dict[str, str] = {}
    for cell in plan.cells:
        cell.check_same()
        cell.check_same_images(checksums)
    listed: tuple[object, Roles] | None = None  # one task's at a time, since it can be large
    checked = {(cell.task, cell.left_out or "", cell.row): cell for cell in plan.cells}
    unfinished = {(c.task, c.left_out or "", c.row) for c in plan.cells if c.state != "finished"}
    for key, cell in sorted(checked.items(), key=lambda pair: pair[0]):
        try:
            config = cell.config()
            _check_scoring(plan, config)
            if key in unfinished:
                if listed is None or listed[0] != config.data:
                    listed = config.data, config.read_roles()
                _check_data(cell, config, listed[1])
        except UserError as error:
            raise UserError(f"The row '{cell.row}' on the task '{cell.task}': {error}") from None


def check_machine(cells: list[Cell], runs_here: bool) -> None:
    """Loading each backbone also downloads it once, before jobs race to do so."""
    configs = [cell.config() for cell in {(cell.row, cell.task): cell for cell in cells}.values()]
    for device in {config.train.device for config in configs if runs_here}:
        choose_hardware(device)
    needed = [likely_model(c) if is_auto(c.train.method) else c.model for c in configs]
    models = {(model.backbone, model.weights, model.pretrained): model for model in needed}
    with torch.random.fork_rng(devices=[]):
        for model in models.values():
            load_backbone(model)


def _check_scoring(plan: Plan, config: Config) -> None:
    task = task_named(config.train.task)
    for metric in plan.metrics:
        if metric not in {*task.metrics, *task.open_set_metrics}:
            raise UserError(f"train.task = {config.train.task} has no metric {metric}.")
        if metric in task.open_set_metrics and not config.open_set.enabled:
            raise UserError(f"the metric {metric} needs open_set.enabled = true.")
    search = plan.recipe.search
    if search and search.rule == "source-validation" and not config.data.validation:
        raise UserError("source-validation needs validation images. Raise data.validation.")


def _check_data(cell: Cell, config: Config, roles: Roles) -> None:
    if roles.has_classes:
        class_names(roles.sources)
    config.check_needs(roles)
    if not cell.settings["data.test"] and all(record.label is None for record in roles.target):
        raise UserError("the target has no labels to score on. Give the task a labelled test.")
