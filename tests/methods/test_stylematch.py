import numpy as np
import pytest
import torch
from methods.rig import Rig, array, cross_entropy, softmax, unit_rows
from pytest import approx

import afield
from support import quick_train


def features(rig, *images):
    return array(rig.network.backbone(torch.cat(images)))


def test_with_no_noise_the_terms_are_those_of_a_cosine_classifier():
    rig = Rig("stylematch", spread=1e-9, temperature=0.25, weight=2, threshold=0)
    (layer,), parts = rig.network.head, (rig.source, rig.unlabeled)
    guesses = softmax(rig.logits(features(rig, *(rows.inputs for rows in parts)))).argmax(1)

    def logits(rows):  # normalised features would have the length 2
        return rows @ unit_rows(array(layer.weight)).T / (2 * 0.25) + array(layer.bias)

    strong = logits(features(rig, *(rows.strong_view() for rows in parts)))
    values = rig.values()
    assert values["stylematch.pseudo"] == approx(2 * cross_entropy(strong, guesses).mean())
    labelled = logits(features(rig, rig.source.inputs))
    assert values["task"] == approx(cross_entropy(labelled, rig.source.labels).mean())
    rig.method.after_update(rig.step)
    assert rig.logits(features(rig, rig.source.inputs)) == approx(labelled, abs=1e-6)


def test_each_pass_draws_its_classifier_and_the_spread_is_learnt():
    rig = Rig("stylematch", spread=0.5)
    first, second = rig.losses()["task"], rig.losses()["task"]
    assert first != second
    assert torch.autograd.grad(first, rig.method.log_spread)[0].all()


def test_only_the_third_view_is_restyled_and_it_takes_another_domains_style():
    rig = Rig("stylematch", sites=[1])
    before, after, encoder = [], [], rig.network.backbone.encoder
    encoder[0].register_forward_hook(lambda _, __, x: before.append(array(x)), prepend=True)
    encoder[1].register_forward_pre_hook(lambda _, inputs: after.append(array(inputs[0])))
    rig.losses()
    assert [np.array_equal(*pair) for pair in zip(before, after, strict=True)] == [1, 1, 1, 0]
    old, new = (np.hstack([x.mean((2, 3)), x.std((2, 3))]) for x in (before[-1], after[-1]))
    gaps = np.abs(new[:, None] - old).max(2)
    domains = np.concatenate([rig.source.domains, rig.unlabeled.domains])
    assert gaps.min(1).max() < 1e-4 and (domains[gaps.argmin(1)] != domains).all()


def test_a_classifier_with_hidden_layers_is_refused_before_the_run_starts(domains, tmp_path):
    options = {"target": domains / "night", "method": "stylematch", "settings": {"model.head": [8]}}
    with pytest.raises(afield.UserError, match="classifier of one layer"):
        quick_train(domains / "day", tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
