"""A site's verdict, from a random sample of labels if it has one, and else from its estimate."""

from typing import Any

from afield._evaluation.estimate import Estimate, verdict_on

_LABELS_WANTED = 50  # which measure to about 12 points either way, and teach much


def site_verdict(
    estimate: Estimate | None, measured: dict[str, Any] | None, has_learnt: bool
) -> dict[str, Any]:
    if measured and estimate and not has_learnt:
        measured = measured | {"estimate_held": _agree(estimate, measured)}
    verdict = "measured" if measured else verdict_on(estimate) if estimate else "unknown"
    return {"verdict": verdict, "estimate": estimate, "measured": measured}


def with_verdict(metrics: dict[str, Any]) -> dict[str, Any]:
    """At the top level: the newest site's, and the last group of scores."""
    metrics = {k: v for k, v in metrics.items() if k not in ("measured", "labels_wanted")}
    found: dict[str, Any] = {"verdict": "unknown"}
    if sites := [*metrics["sites"].values()]:
        found = {key: own for key in ("verdict", "estimate", "measured") if (own := sites[-1][key])}
        if "measured" not in found:
            found["labels_wanted"] = min(
                _LABELS_WANTED, sites[-1].get("unlabelled") or _LABELS_WANTED
            )
    elif (test := metrics.get("test")) and test["images"]:
        figure = {"accuracy": test["accuracy"], **test["interval"], "images": test["images"]}
        found = {
            "verdict": "measured",
            "measured": figure | {"how": "test", "commonest": test.get("commonest")},
        }
    scored = [role for role in ("validation", "target", "test") if role in metrics]
    headline = metrics[scored[-1]] if scored else {}
    return metrics | found | {"scored_on": scored[-1] if scored else None} | headline


def _agree(estimate: Estimate, measured: dict[str, Any]) -> bool:
    ends = ("accuracy", "accuracy") if measured["how"] == "all" else ("low", "high")
    return bool(measured[ends[0]] <= estimate["high"] and estimate["low"] <= measured[ends[1]])
