"""Tags and numbers on real shifts, with no label and with 30.

python benchmarks/tags_and_values.py --data DATA

DATA holds `tags` and `values`, each with TASK/DOMAIN/labels.csv. A model meets 60% of a target, and
is scored on the rest.
"""

import argparse
import csv
import itertools
import logging
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
from scale import print_table
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import f1_score

import afield

LABELS = 30
Rows = list[tuple[str, str]]


def rows_of(table: Path) -> Rows:
    with table.open(newline="") as file:
        return [(str(table.parent / path), label) for path, label in list(csv.reader(file))[1:]]


def written(table: Path, rows: Rows) -> Path:
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label"), *rows])
    return table


def probe(model: afield.Model, taught: Rows, tested: Rows, has_tags: bool) -> float:
    """On the labels alone. Its tags are balanced, which suits F1, and its values kept in range."""
    ours, theirs = (model.embed([path for path, _ in own]) for own in (taught, tested))
    if not has_tags:
        given, truths = (np.array([float(label) for _, label in own]) for own in (taught, tested))
        ridge = RidgeCV(np.logspace(-3, 2, 11)).fit(ours, given)
        return float(np.abs(ridge.predict(theirs).clip(given.min(), given.max()) - truths).mean())
    scores = []
    for tag in model.classes:
        given, truths = ([tag in label.split(";") for _, label in own] for own in (taught, tested))
        answers = [given[0]] * len(truths)
        if len({*given}) > 1:
            answers = (
                LogisticRegression(C=10, class_weight="balanced").fit(ours, given).predict(theirs)
            )
        scores += [f1_score(truths, answers)] if any(truths) or any(answers) else []
    return fmean(scores)


def one_run(source: Path, target: Path, seed: int, folder: Path) -> dict[str, float]:
    has_tags = source.parents[2].name == "tags"
    every = [(path, label or "none") for path, label in rows_of(target)]
    every = [every[row] for row in np.random.default_rng(seed).permutation(len(every))]
    met, tested = every[: (cut := round(0.6 * len(every)))], every[cut:]
    site, test = (
        written(folder / "site.csv", [(p, "") for p, _ in met]),
        written(folder / "test.csv", tested),
    )
    settings = {"train.report": False}
    run = afield.train(source, target=site, out=folder / "run", seed=seed, settings=settings)
    runs, taught = {"No label": run}, {}
    for name, table in (("chosen", "to-teach.csv"), ("random", "to-label.csv")):
        taught[name] = [(path, dict(met)[path]) for path, _ in rows_of(run.path / table)[:LABELS]]
        labels = written(folder / table, taught[name])
        runs[f"{LABELS} {name}"] = afield.adapt(run, labels=labels, out=folder / name)
    scores = {name: afield.load(own).evaluate(test) for name, own in runs.items()}
    key, drawn = "macro_f1" if has_tags else "mae", scores[f"{LABELS} random"]
    found = {name: own[key] for name, own in scores.items()}
    found |= {"Probe": probe(afield.load(run), taught["random"], tested, has_tags)}
    found |= {"Constant": drawn["constant"]}
    found = {k: 100 * own if has_tags else own / drawn["constant"] for k, own in found.items()}
    measured = runs[f"{LABELS} random"].metrics["measured"]
    found["Its interval holds"] = 100 * (measured["low"] <= drawn[key] <= measured["high"])
    if not has_tags:
        found["Covered, with no label"] = 100 * scores["No label"]["coverage"]
        found[f"Covered, with {LABELS} random"] = 100 * drawn["coverage"]
    return found


def cell(seeds: list[float]) -> str:
    digits = 2 if max(seeds) < 10 else 1
    return f"{fmean(seeds):.{digits}f}" + f" ± {stdev(seeds):.{digits}f}" * (len({*seeds}) > 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    logging.getLogger("afield").setLevel(logging.ERROR)
    for kind in ("tags", "values"):
        found: dict[str, list[dict[str, float]]] = defaultdict(list)
        for task in sorted((options.data / kind).iterdir()):
            for source, target in itertools.permutations(sorted(task.glob("*/labels.csv")), 2):
                for seed in range(options.seeds):
                    with tempfile.TemporaryDirectory() as scratch:
                        name = f"{task.name}: {source.parent.name} → {target.parent.name}"
                        found[name].append(one_run(source, target, seed, Path(scratch)))
        keys = [*next(iter(found.values()))[0]]
        found["Mean"] = [
            {key: fmean(own[key] for own in runs) for key in keys}
            for runs in zip(*found.values(), strict=True)
        ]
        rows = [(n, *(cell([run[key] for run in own]) for key in keys)) for n, own in found.items()]
        print_table(("Direction", *keys), *rows)


if __name__ == "__main__":
    main()
