"""A kind of label that afield lacks, a number for each image, needs only its own code."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

import afield
from afield._config.methods import ADVICE
from afield._dataset.roles import Roles
from afield._heads.base import Head
from afield._heads.table import HEADS
from afield._linear import Linear
from afield._readers.records import Record
from afield._tasks.base import Task
from afield._tasks.table import TASKS

FROZEN = {"backbone": "digits", "image_size": 16, "freeze": True, "precision": "fp32"}
FROZEN["settings"] = {"model.normalize": False}  # brightness is in the length of a row


def records_of(table):
    with open(table, newline="") as file:
        return [Record(path, value, "lab") for path, value in csv.reader(file)]


class Ridge(Head):
    task = "number"

    def fit(self, source):
        centre, mean = source.rows.mean(0), source.labels.mean(0)
        rows = source.rows - centre
        gram = rows.T @ rows + 1e-3 * np.eye(len(centre), dtype=np.float32)
        weight = np.linalg.solve(gram, rows.T @ (source.labels - mean))
        self.linear_ = Linear(weight, mean - centre @ weight)
        return self


class Regressor(afield.Model):
    _names = ("value",)

    @staticmethod
    def _outputs(model, features):
        return {"value": model.logits(model.neck.rows(features))[:, 0]}

    def _decoder(self, gallery=None, root=None, rerank=0):
        return lambda outputs: (afield.Prediction(None, f"{v:g}", None) for v in outputs["value"])

    def _evaluate(self, path, asked):
        records = records_of(path)
        found = [float(row.label) for row in self._stream(record.path for record in records)]
        return {"mae": np.abs(np.subtract(found, [float(r.label) for r in records])).mean()}

    def _more_columns(self, details):
        return []

    def _more_cells(self, prediction):
        return []


class Fit(NamedTuple):
    model: object
    features: object
    dataset: object

    def score(self, folder, about):
        return about | {"validated": len(self.dataset.validation)}


class Number(Task):
    model, method, labels_are, template = Regressor, "ridge", "numbers", "page.html"

    def read_roles(self, data):
        return Roles(records_of(*data.sources), [], [], [], {}, [], named=["y"], has_classes=False)

    def targets(self, items, classes):
        return np.array([[float(item.label)] for item in items], np.float32)

    def conclude(self, fitted):
        return Fit(*fitted[:3])

    def report_values(self, folder, card, dataset):
        return {"metrics": afield.Run(folder).metrics}, list

    def _nothing(self, *arguments):
        return []

    check = usual_metrics = summary = print_run = print_evaluation = _nothing


def brightnesses(folder, count, seed):
    folder.mkdir()
    random, rows = np.random.default_rng(seed), []
    for number, level in enumerate(random.uniform(40, 200, count)):
        pixels = (level + random.normal(0, 15, (16, 16, 3))).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(path := folder / f"{number}.png")
        rows.append(f"{path},{level}\n")
    (table := Path(f"{folder}.csv")).write_text("".join(rows))
    return table


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setitem(TASKS, "number", Number())
    monkeypatch.setitem(HEADS, "ridge", (Ridge, ""))
    monkeypatch.setitem(ADVICE, "ridge", "")
    return brightnesses(tmp_path / "train", 80, seed=0)


@pytest.mark.report
def test_it_trains_validates_reports_and_predicts(table, tmp_path):
    run = afield.train(table, task="number", out=tmp_path / "run", **FROZEN)
    assert run.metrics["validated"] > 0 and (run.path / "report.html").is_file()
    # Always giving the mean would be off by 40.
    assert afield.load(run).evaluate(brightnesses(tmp_path / "test", 20, seed=1))["mae"] < 20


def test_a_head_of_another_task_is_refused(table, domains, tmp_path):
    with pytest.raises(afield.UserError, match="lda is for --task classify"):
        afield.train(table, task="number", method="lda", out=tmp_path / "a", **FROZEN)
    with pytest.raises(afield.UserError, match="ridge is for --task number"):
        afield.train(domains, method="ridge", out=tmp_path / "b", **FROZEN)
