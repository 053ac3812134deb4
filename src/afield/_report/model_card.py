"""A run's README.md, which the Hugging Face Hub shows as a model's page. It names no path."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from afield._console import printable
from afield._files import write_atomically
from afield._store.card import Card
from afield._store.run_folder import MODEL_CARD

_MARK = (
    "<!-- afield writes this card again with each report. Delete this line to keep your edits. -->"
)
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#_!]|(?<=\w):(?=//)")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_MOST_NAMED = 100
_PIPELINES = {"classify": "image-classification", "multilabel": "image-classification"}
_DOES = {
    "classify": "gives each image one of these classes",
    "multilabel": "gives each image any of these tags",
    "regression": "gives each image a number, with a 90% interval",
    "reid": "matches an image to those of the same identity in a gallery",
}


def write_model_card(
    folder: Path, card: Card, metrics: dict[str, Any], titles: dict[str, str], are_shares: bool
) -> None:
    """`titles` are of the task's metrics, with the main one first. A user's own README stays."""
    if (file := folder / MODEL_CARD).is_symlink() or (
        file.exists() and not (file.is_file() and _MARK.encode() in file.read_bytes())
    ):
        return

    def shown(score: float | None) -> str:
        return "-" if score is None else f"{score:.1%}" if are_shares else f"{score:.3g}"

    def count(scores: dict[str, Any]) -> str:
        return f"{scores.get('images', scores.get('queries', 0)):,}"

    scored = {r: own for r in ("validation", "target", "test") if (own := metrics.get(r))}
    parts = [own for own, _ in card.architecture.backbone.parts] or [card.architecture.backbone]
    names = [own.name for own in parts]
    bases = [name for name in names if _HUB_NAME.fullmatch(name) and not os.path.exists(name)]
    results = [
        {
            "task": {"type": _PIPELINES.get(card.task, "image-feature-extraction")},
            "dataset": {"type": "private", "name": f"{count(own)} of its own {role} images"},
            "metrics": [{"type": k, "value": own[k]} for k in titles if own.get(k) is not None],
        }
        for role, own in scored.items()
        if role != "validation"  # which the Hub would show as the result, with no word of caution
    ]
    header = {
        "library_name": "afield",
        "pipeline_tag": _PIPELINES.get(card.task, "image-feature-extraction"),
        "tags": ["afield", "domain-adaptation", card.task],
        **({"base_model": bases} if bases else {}),
        **({"model-index": [{"name": "afield model", "results": results}]} if results else {}),
    }
    listed = card.labels if card.task in _PIPELINES else []
    more = f" and {len(listed) - _MOST_NAMED:,} more" * (len(listed) > _MOST_NAMED)
    height, width = card.preprocessing.size
    backbone = " and ".join(name if name in bases else Path(name).name for name in names)
    gallery = " --gallery KNOWN" * (card.task == "reid")
    blocks = [
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n{_MARK}",
        "# An afield model",
        f"It {_DOES[card.task]}{': ' * bool(listed)}{_text(', '.join(listed[:_MOST_NAMED]))}{more}."
        f" Its backbone is {_text(backbone)}, at {height} × {width} pixels.",
        f"```sh\nafield predict hf://OWNER/NAME IMAGES{gallery}\n```",
    ]
    if scored:
        rows = [
            [role, count(own), *(shown(own.get(k)) for k in titles)] for role, own in scored.items()
        ]
        blocks += ["## Scores", _table(["Images", "Count", *titles.values()], rows)]
    if sites := metrics.get("sites"):
        rows = []
        for name, own in sites.items():
            found = own["measured"] or (own["verdict"] == "estimated" and own["estimate"])
            score = found and shown(found.get("accuracy", found.get("score")))
            figure = f"{score} ({shown(found['low'])} to {shown(found['high'])})" if found else "-"
            rows.append([_text(name), f"{own['labels']:,}", own["verdict"], figure])
        title = f"{next(iter(titles.values()))}, with its interval"
        blocks += ["## Sites", _table(["Site", "Labels", "Verdict", title], rows)]
    write_atomically(file, "\n\n".join([*blocks, "## Limits", _limits(card, metrics)]) + "\n")


def _limits(card: Card, metrics: dict[str, Any]) -> str:
    verdicts = {own["verdict"] for own in metrics.get("sites", {}).values()}
    limits = {
        "Validation images are like those that it learnt from, so their score flatters it.": (
            "validation" in metrics
        ),
        "An estimated figure is made with no label, and can be far off.": "estimated" in verdicts,
        "Where the verdict is unknown, nothing shows that it works.": "unknown" in verdicts,
        "It gives one of its classes to any image, even one that shows none of them.": (
            card.task == "classify" and card.unknown.kind == "none"
        ),
        "No figure here holds for another camera or place. Measure it there first.": True,
        "It holds its backbone's weights, whose licence applies to it.": True,
    }
    return "\n".join(f"- {text}" for text, holds in limits.items() if holds)


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))
