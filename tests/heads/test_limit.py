import shlex

import numpy as np
import pytest
from PIL import Image

from afield._tasks.classification.report import stronger
from support import quick_flags


@pytest.mark.parametrize("are_alike", [True, False])
def test_a_run_says_when_its_features_cannot_part_the_classes(
    are_alike, tmp_path, cli, monkeypatch
):
    monkeypatch.setattr(stronger, "PHOTO_BACKBONE", "digits")
    random = np.random.default_rng(0)
    for n in range(80):
        (folder := tmp_path / "data" / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 128, (16, 16, 3), np.uint8)
        pixels[:8] += np.uint8(0 if are_alike else 127 * (n % 2))
        Image.fromarray(pixels).save(folder / f"{n}.png")
    out = cli("train", tmp_path / "data", "--out", tmp_path / "run", *quick_flags(method="lda")).out
    advised = [shlex.split(line) for line in out.splitlines() if "--recipe" in line]
    assert ("features may not show" in out, len(advised)) == (are_alike, are_alike)
    assert all(f"digits+{stronger.TEXT_BACKBONE}" in words for words in advised)
    if are_alike:
        wishes = ("--priors", "a=0.9", "--recall", "b=0.8")
        target = ("--target", tmp_path / "data" / "a", "--out", tmp_path / "next")
        last = shlex.split(cli("adapt", tmp_path / "run", *target, *wishes).out.splitlines()[-1])
        assert last[1] == "adapt" and {*wishes} <= {*last}
