import json
import shutil

import numpy as np
import pytest

import afield
from afield._evaluation.density import fit_density
from afield._evaluation.drift import LEVEL, drift
from afield._evaluation.review import familiarity
from afield._store.state import Domain
from support import picture, write_flat


def test_it_tells_more_of_the_same_from_another_domain(site, tmp_path, cli):
    (model := tmp_path / "model").mkdir()
    for name in ("model.json", "model.safetensors"):
        shutil.copy(site[0] / name, model)
    (same := tmp_path / "<b>same").mkdir()
    for n in range(45):
        picture(("across", "down", "rings")[n % 3], "night", 1000 + n).save(same / f"{n}.png")
    write_flat(other := tmp_path / "other", "dusk", count=45)
    assert cli("watch", model, same).status == 0
    result = cli("watch", model, same, other, "--json", "--out", page := tmp_path / "watch.html")
    found = json.loads(result.out)
    assert result.status == 3 and found == afield.watch(model, [same, other])
    assert [(own["path"], own["images"], own["status"]) for own in found["batches"]] == [
        (str(same), 45, "same"),
        (str(other), 45, "shifted"),
    ]
    assert "<b>" not in page.read_text("utf-8") and "&lt;b&gt;same" in page.read_text("utf-8")


def domain(count, seed):
    """Three clumps with heavy tails, in few main directions."""
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, 60)) / np.arange(1, 61) ** 0.5
    rows *= random.lognormal(sigma=0.3, size=(count, 1))
    return (rows + 3 * np.eye(60)[random.integers(3, size=count)]).astype(np.float32)


@pytest.mark.parametrize("size", [20, 50, 500])
def test_false_alarms_hold_their_rate_and_a_small_shift_is_caught(size):
    alarms = caught = 0
    for seed in range(300):
        density = fit_density(domain(300, seed), np.ones(3) / 3)
        batch = domain(size, 1000 + seed)
        alarms += drift(density, batch, LEVEL).distance > 1
        caught += drift(density, batch + 0.1, LEVEL).distance > 1
    assert alarms <= 15 and caught >= 285


def test_a_domains_own_images_are_familiar():
    known = [Domain([fit_density(domain(300, 0), np.ones(3) / 3)], None)]
    assert (familiarity(known, domain(2000, 1)) < 1).mean() < 0.05
    assert (familiarity(known, domain(200, 1) + 1) < 1).all()
