"""Real copies are found, and different things in one frame are not."""

import io
import json
import re

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from afield._images import near_copies
from afield._images.near_copies import near_sets, sketches_of
from support import quick_train

SIDE = 192


def waves(seed, count):
    coarse = np.random.default_rng(seed).standard_normal((count, count), np.float32)
    return np.asarray(Image.fromarray(coarse).resize((SIDE, SIDE), Image.Resampling.BICUBIC))


def picture(values):
    return Image.fromarray(np.clip(values, 0, 255).astype(np.uint8)).convert("RGB")


def scene(seed):
    return picture(120 + 35 * waves([seed, 0], 6) + 20 * waves([seed, 1], 24))


def cell(seed):
    """A bold frame of one of two makes, around faint marks of its own."""
    values = 160 + 3 * waves([seed, 0], 12)
    for bar in ([30, 94, 158], [60, 130])[seed % 2]:
        values[bar : bar + 5] -= 90
    values[:, :8] = values[:, -8:] = 40
    return picture(values)


def visitor(seed):
    """A small thing before one of two textured backgrounds."""
    values, (top, left) = np.array(scene(seed % 2)), divmod(seed // 2, 5)
    values[20 + 40 * top :, 20 + 30 * left :][:16, :16] += 128
    return picture(values)


def changed(image, number):
    random = np.random.default_rng(number)
    left, top, right, bottom = random.integers(0, 5, 4).tolist()
    box, content = (left, top, SIDE - right, SIDE - bottom), io.BytesIO()
    exposed = ImageEnhance.Brightness(image).enhance(random.uniform(0.85, 1.15))
    changes = (
        lambda: image,
        lambda: image.resize((150 - number, 150 - number)),
        lambda: exposed,
        lambda: picture(np.asarray(image) + random.normal(0, 4, (SIDE, SIDE, 3))),
        lambda: image.crop(box),
        lambda: image.crop((left, top, SIDE - 4 + left, SIDE - 4 + top)),
        lambda: exposed.rotate(random.uniform(-1, 1), Image.Resampling.BICUBIC).crop(box),
    )
    changes[number % len(changes)]().save(content, "JPEG", quality=90 - number)
    return content.getvalue()


def sets_of(files):
    return near_sets(sketches_of(files)[0])


@pytest.mark.parametrize("make", [scene, cell, visitor])
def test_every_image_has_15_copies_and_no_other(make):
    images = [make(seed) for seed in range(8)]
    files = {f"{n}-{k:02}": changed(images[n], k) for n in range(8) for k in range(16)}
    assert sets_of(files) == [[f"{n}-{k:02}" for k in range(16)] for n in range(8)]


@pytest.mark.parametrize("make", [cell, visitor])
def test_different_things_in_one_frame_are_no_copies(make):
    assert sets_of({f"{seed}": make(seed) for seed in range(40)}) == []


def test_one_shape_in_other_colours_is_no_copy():
    tinted = {c: ImageOps.colorize(scene(0).convert("L"), "black", c) for c in ("red", "green")}
    assert sets_of(tinted) == []


def test_copies_are_found_among_more_than_are_compared_at_once(monkeypatch):
    monkeypatch.setattr(near_copies, "_BLOCK", 64)
    files = {f"{n:03}": scene(n) for n in range(300)}
    files |= {f"{n:03}+": changed(scene(n), n) for n in range(28)}
    assert sets_of(files) == [[f"{n:03}", f"{n:03}+"] for n in range(28)]


def test_check_and_train_give_one_count_whatever_else_they_read(tmp_path, cli):
    for n in range(24):
        (folder := tmp_path / ("here", "there")[n // 12] / "ab"[n % 2]).mkdir(
            parents=True, exist_ok=True
        )
        scene(n).save(folder / f"{n}.png")
    for n, folder in ((0, "here/a"), (1, "here/a"), (12, "there/a")):
        (tmp_path / folder / f"{n}-again.jpg").write_bytes(changed(scene(n), 4))
    found = json.loads(cli("check", tmp_path / "here", tmp_path / "there", "--json").out)
    assert sum(map(len, found["near_copies"])) == 6
    assert "6 source images are near copies of others (4 in here, 2 in there)" in str(found)
    notes = str(quick_train(tmp_path / "here", tmp_path / "run", method="lda").metrics["notes"])
    assert "4 source images are near copies of others (4 in here)" in notes
    assert "different labels: 1," in notes
    pairs = re.findall(r"such as \S+?(\d+)(?:-again)?\.\w+ and \S+?(\d+)(?:-again)?\.\w+\. ", notes)
    assert len(pairs) == 2 and all(first == second for first, second in pairs)
