"""A plain image is told from a domain's own, unless the domain has such images."""

import io

import numpy as np
import pytest
import torch
from PIL import Image

import afield
from afield._encoders.plain import plain_features
from afield._evaluation.plain import Plain, fit_plain
from afield._images.decode import decode
from support import CLASSES, picture, quick_train, write_domain


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    return afield.load(quick_train(write_domain(folder / "day"), folder / "run").path)._predictor


@pytest.fixture(scope="module")
def plain(predictor):
    return predictor.model.neck.rows(plain_features(predictor.encoder, 90, cached=False))


def rows_of(predictor, images):
    pixels = np.stack([decode(image, predictor.decoding) for image in images])
    return predictor.model.neck.rows(predictor.encoder.encode(pixels))


def flat(colour, noise=0, seed=0, form="PNG"):
    values = np.random.default_rng(seed).normal(colour, noise, (64, 64, 3))
    Image.fromarray(values.clip(0, 255).astype(np.uint8)).save(content := io.BytesIO(), form)
    return content.getvalue()


def patterns(first):
    return [picture(label, seed=first + n) for n in range(30) for label in CLASSES]


def colours(seed, count):
    return np.random.default_rng(seed).integers(0, 256, (count, 3))


def test_any_plain_colour_is_marked_and_new_images_are_not(predictor, plain):
    found = fit_plain(plain, rows_of(predictor, patterns(0)))
    tried = [(255, 0, 255), 0, 128, 255, *colours(0, 20)]
    images = [flat(c, *how) for c in tried for how in ((), (3,), (4, 1, "JPEG"))]
    rows = rows_of(predictor, images + patterns(100))
    marked = found.holds(rows)
    assert marked[: len(images)].all() and marked[len(images) :].mean() < 0.03
    assert Plain(*map(torch.tensor, found)).holds(torch.tensor(rows)).tolist() == marked.tolist()
    assert found.check(rows.shape[1]) is found
    with pytest.raises(ValueError, match="does not fit"):
        found._replace(reach=found.reach[1:]).check(rows.shape[1])


@pytest.mark.parametrize("noise", [0, 2])
def test_a_class_of_empty_frames_is_not_marked_but_magenta_is(predictor, plain, noise):
    empty = [flat(noise * 8, noise, seed) for seed in range(40)]
    found = fit_plain(plain, rows_of(predictor, patterns(0) + empty[:20]))
    marked = found.holds(rows_of(predictor, [flat((255, 0, 255)), *empty[20:]]))
    assert marked[0] and marked[1:].mean() <= 0.1


def test_colour_swatches_are_not_marked(predictor, plain):
    rows = rows_of(predictor, map(flat, colours(1, 300)))
    assert fit_plain(plain, rows[:150]).holds(rows[150:]).mean() < 0.05


def test_a_network_that_gives_one_row_for_everything_tells_nothing():
    assert fit_plain(np.ones((96, 8)), np.ones((20, 8))) is None


def test_plain_images_are_encoded_once_for_a_frozen_encoder(predictor, monkeypatch):
    first = plain_features(predictor.encoder, 9, cached=True)
    monkeypatch.setattr(type(predictor.encoder), "encode_part", None)
    assert (plain_features(predictor.encoder, 9, cached=True) == first).all()
