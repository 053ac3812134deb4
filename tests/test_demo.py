import re

import numpy as np
import pytest

from afield._demo import digits


@pytest.mark.report
def test_the_demo_shows_what_a_few_labels_gain(tmp_path, cli, no_downloads, monkeypatch):
    scores = []
    for seed in range(3):  # one network's gain is too much a matter of chance
        monkeypatch.setitem(digits.SCENE.options, "seed", seed)
        result = cli("demo", out := tmp_path / f"demo-{seed}")
        assert result.status == 0 and "cannot be downloaded" in result.err
        assert (out / "demo.png").read_bytes().startswith(b"\x89PNG")
        assert result.out.rstrip().endswith(str(out / "adapted/report.html"))
        assert (out / "adapted/report.html").is_file()
        scores.append(re.findall(r" target labels +([\d.]+)%$", result.out, re.MULTILINE))
    before, after = np.array(scores, float).mean(0)
    assert after > max(before, 80)


def test_the_demo_overwrites_nothing(tmp_path, cli):
    (tmp_path / "mine.txt").write_text("mine")
    assert cli("demo", tmp_path).status == 2
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
