"""From each version of a stored file to the next. Each says outright what the old one implied."""

import math
from typing import Any

import numpy as np

from afield._console import log

Content = dict[str, Any]
_FIRST_DECODER = {"decoder_version": 1}
# Settings that have gone, and the value that afield now always behaves as.
_REMOVED = {
    "dsn.decode_apart": True,
    "dsu.stem": True,
    "efdmix.partner_gradient": True,
    "fixmatch.strong_statistics": True,
    "stylematch.strong_statistics": True,
    "review.modest": True,
    "vrex.restart": True,
}
_ONLY_SITE = "target"  # of a model from before it could have several
_EARLY_ESTIMATE = "An earlier afield made this estimate, and was often far too high on real shifts."


def unchanged(content: Content) -> Content:
    """The next version only allows more."""
    return content


def card_2_to_3(card: Content) -> Content:
    architecture, backbone = card["architecture"], card["architecture"]["backbone"]
    parts = [[part, own | _FIRST_DECODER] for part, own in backbone.get("parts", [])]
    return card | {
        "architecture": architecture | {"backbone": backbone | {"parts": parts}},
        "preprocessing": card["preprocessing"] | _FIRST_DECODER,
    }


def card_3_to_4(card: Content) -> Content:
    review, measured = dict(card.get("review", {})), card.get("measured")
    if review.pop("guaranteed", False):
        wanted = {"max_error": review.get("max_error"), "recall": review.get("recall", {})}
        review["guarantee"] = wanted | {"labels": measured["images"] if measured else 0}
    if measured:  # it implied Wilson's interval, with each image counted as 0.4
        share, slack = measured["accuracy"], 1.96**2 / (0.4 * measured["images"])
        centre, half = share + slack / 2, math.sqrt(slack * share * (1 - share) + slack**2 / 4)
        ends = {"low": max(centre - half, 0), "high": min(centre + half, 1 + slack)}
        measured = measured | {end: value / (1 + slack) for end, value in ends.items()}
    return card | {"site": _ONLY_SITE, "review": review, "measured": measured}


def weights_2_to_3(tensors: Content) -> Content:
    """A head had been adapted if it was lda's or had several outputs for `unknown`."""
    if "target.mean" not in tensors:
        return tensors
    last = max(int(name.split(".")[1]) for name in tensors if name.startswith("head."))
    has_parts = len(tensors[f"head.{last}.bias"]) > len(tensors["target.answers"])
    was_adapted = has_parts or "kept.shrinkage" in tensors
    return tensors | ({"head_is.adapted": tensors["target.limit"]} if was_adapted else {})


def weights_3_to_4(tensors: Content) -> Content:
    """The one head was a site's if the model had met a target."""
    names = {
        "target.": "site.density0.",
        "taught.": "site.statistics.",
        "untaught.": "site.before_labels.",
        "marks.": "site.labelled.",
        "head_is.": "site.is.",
    }
    renamed = {}
    for name, tensor in tensors.items():
        old = next((old for old in names if name.startswith(old)), "")
        renamed[names.get(old, "") + name.removeprefix(old)] = tensor
    is_site = any(name.startswith("site.") for name in renamed)
    centres = {
        name.removesuffix("mean") + "centre": tensor
        for name, tensor in renamed.items()
        if name.startswith(("source", "site.density")) and name.endswith(".mean")
    }
    return renamed | centres | ({"site.is.adapted": np.ones(())} if is_site else {})


def images_2_to_3(images: Content) -> Content:
    """The target was one site."""
    target = [[*[*item, None][:5], _ONLY_SITE] for item in images["target"]]
    return images | {"target": target, "sites": [_ONLY_SITE] * bool(target)}


def recipe_1_to_2(tables: Content) -> Content:
    """A run's record lacks the settings that came later. A recipe by hand takes their defaults."""
    if not _is_a_record(tables):
        return tables
    implied = {
        "model": {"standardize": False},
        "dann": {"smoothness": 0.0, "lr_factor": 1.0},
        "dsn": {"padded": False},
    }
    tables = tables | {name: own | tables[name] for name, own in implied.items() if name in tables}
    if tables.keys() & {"lda", "prototypes"} and tables["train"].get("steps") == 1:
        tables["train"] = tables["train"] | {"steps": 0}  # fitting a head counted as a step
    return tables


def recipe_2_to_3(tables: Content) -> Content:
    tables = _without_removed(tables)
    if not _is_a_record(tables):
        return tables
    # The first decoder read every deep image on the one range.
    return tables | {"model": _FIRST_DECODER | {"fixed_range": True} | tables.get("model", {})}


def bench_recipe_1_to_2(recipe: Content) -> Content:
    def cleaned(table: Any) -> Any:
        if not isinstance(table, dict) or not isinstance(table.get("settings"), dict):
            return table
        return table | {"settings": _without_removed(table["settings"])}

    lists = {name: own for name in ("rows", "tasks") if isinstance(own := recipe.get(name), list)}
    return dict(cleaned(recipe)) | {name: [*map(cleaned, own)] for name, own in lists.items()}


def bench_cell_1_to_2(cell: Content) -> Content:
    settings = cell["settings"]
    if "chosen" not in settings["auto"]:  # it holds a recipe, whose version it did not state
        settings = recipe_1_to_2(settings)
    return cell | {"settings": recipe_2_to_3(settings), "had_other_defaults": True}


def metrics_1_to_2(metrics: Content) -> Content:
    """The first release gave scores and an estimate, but no verdict."""
    if "verdict" in metrics or metrics.get("task") == "reid":
        return metrics
    estimate, added = metrics.get("estimate"), Content(verdict="unknown")
    if estimate:
        added["verdict"] = "unknown" if estimate.get("doubts") else "estimated"
        added["estimate"] = estimate | {"doubts": [*estimate.get("doubts", []), _EARLY_ESTIMATE]}
    for role, how in (("test", "test"), ("target", "all")):
        if (scores := metrics.get(role, {})).get("images"):
            measured = {key: scores[key] for key in ("accuracy", "images")} | scores["interval"]
            if estimate and role == "target":
                held = estimate["low"] <= scores["accuracy"] <= estimate["high"]
                measured["estimate_held"] = held
            added |= {"verdict": "measured", "measured": measured | {"how": how}}
    return metrics | added


def metrics_2_to_3(metrics: Content) -> Content:
    if "verdict" not in metrics or metrics.get("task") == "reid":
        return metrics
    site = {key: metrics.get(key) for key in ("verdict", "estimate", "measured")}
    site["labels"] = metrics.get("adapted", {}).get("labels", 0)
    return {"sites": {_ONLY_SITE: site} if site["estimate"] else {}, "guarantee": None} | metrics


def onnx_1_to_2(metadata: Content) -> Content:
    return _FIRST_DECODER | metadata


def agent_1_to_2(settings: Content) -> Content:
    return {"blotches": 0} | settings


def _is_a_record(tables: Content) -> bool:
    return isinstance(auto := tables.get("auto"), dict) and "reasons" in auto


def _without_removed(table: Content, prefix: str = "") -> Content:
    kept = {}
    for key, value in table.items():
        if (name := prefix + key) not in _REMOVED:
            is_section = isinstance(value, dict) and not prefix
            kept[key] = _without_removed(value, f"{key}.") if is_section else value
        elif value != _REMOVED[name]:
            log.warning(f"The setting {name} has gone. afield now always behaves as if it is true.")
    return kept
