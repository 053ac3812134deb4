import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import afield
from afield._methods.prototypes import lower_part
from afield._methods.solved_head import discriminant, neighbour_mean
from afield._methods.table import known_methods, look_up
from support import quick_train


def test_with_no_shrinkage_the_head_is_linear_discriminant_analysis():
    random = np.random.default_rng(0)
    labels = np.arange(90) % 3
    rows = (
        random.normal(size=(90, 4)) @ random.normal(size=(4, 4))
        + random.normal(size=(3, 4))[labels]
    )
    weight, bias = discriminant(torch.tensor(rows).float(), torch.tensor(labels), 3, 1e-7)
    ours = rows @ weight.numpy() + bias.numpy()
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(rows, labels).decision_function(rows)
    margins = [(scores - scores[:, :1])[:, 1:] for scores in (ours, theirs)]
    scale = np.linalg.norm(margins[1]) / np.linalg.norm(margins[0])
    np.testing.assert_allclose(scale * margins[0], margins[1], rtol=1e-3)


def test_only_mutual_neighbours_are_averaged():
    angles = torch.tensor([0.0, 0.1, 0.5])  # the third's nearest is the second, but not the reverse
    smooth = neighbour_mean(torch.stack([angles.cos(), angles.sin()], 1), 1)
    assert smooth(torch.tensor([[2.0], [4.0], [9.0]]))[:, 0].tolist() == [3, 3, 9]


@pytest.mark.parametrize(
    ("values", "lower"), [([9, 1, 8, 2, 7], [0, 1, 0, 1, 0]), ([3, 3, 3], [0, 0, 0]), ([5], [0])]
)
def test_values_are_cut_in_their_gap(values, lower):
    assert lower_part(torch.tensor(values).float()).int().tolist() == lower


def test_moving_the_means_to_the_target_makes_it_surer_and_no_worse(domains, tmp_path):
    def score(rounds):
        options = {"method": "lda", "settings": {"lda.rounds": rounds}}
        run = quick_train(
            domains / "day", tmp_path / str(rounds), target=domains / "night", **options
        )
        return run.metrics["accuracy"], afield.load(run).predict(domains / "night")

    (plain, before), (adapted, after) = score(0), score(5)
    assert adapted >= plain
    assert sum(row.confidence for row in after) > sum(row.confidence for row in before)


def test_a_solved_head_cannot_combine():
    with pytest.raises(afield.UserError, match="lda does no training"):
        look_up("dann+lda", known_methods())


@pytest.mark.parametrize("method", ["lda", "prototypes"])
def test_one_target_image_does_not_upset_the_classes(domains, tmp_path, method):
    target = domains / "dusk/rings/002.png"
    run = quick_train(domains / "day", tmp_path / "run", target=target, method=method)
    assert afield.load(run).evaluate(domains / "day")["accuracy"] == 1
    assert afield.load(run).predict(target)[0].label == "rings"
