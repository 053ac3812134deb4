"""How much a site's random sample shows, beside as many images of a test set."""

from afield._labels.samples import Sample

FEWEST_LABELS = 10
# As how much of an image one counts. A cross-validated prediction rests on the other labels, and
# whoever labels a draw may stop just when the figure looks good.
CROSS_VALIDATED, _MAY_STOP = 0.4, 0.5


def worth_of(sample: Sample, learnt: set[str]) -> float:
    folded = sum(item.digest in learnt for item in sample.items) / max(sample.labelled, 1)
    return min(1 - (1 - CROSS_VALIDATED) * folded, _MAY_STOP if sample.kind == "draw" else 1)
