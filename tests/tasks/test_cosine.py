import math

import pytest
import torch

import afield
from afield._settings import TrainConfig
from afield._store.metrics import read_history
from afield._tasks.reid.torch_side import loss
from afield._training.cosine import use_cosines
from support import quick_train


@pytest.mark.parametrize("length", [0.01, 1, 50])
def test_the_loss_worked_out_by_hand_at_any_length_of_row(length):
    layer = torch.nn.Linear(2, 2)
    layer.weight.data = torch.tensor([[3.0, 0], [0, 0.5]])
    use_cosines(layer, 10)
    logits = layer(length * torch.tensor([[4.0, 3]]))  # at cosines of 0.8 and 0.6
    config = TrainConfig(cosine_scale=10, cosine_margin=0.3)
    found = [loss(logits, torch.tensor([own]), "mean", config=config).item() for own in (0, 1)]
    assert found == pytest.approx([math.log1p(math.exp(1)), math.log1p(math.exp(5))])


def test_the_margin_reaches_the_training_loss(domains, tmp_path):
    def first_losses(name, **settings):
        settings = {f"train.{key}": value for key, value in settings.items()}
        run = quick_train(domains, tmp_path / name, task="reid", steps=2, settings=settings)
        return read_history(run.path / "log.jsonl")[0]

    plain, wide = (first_losses(f"{m}", cosine_scale=16, cosine_margin=m) for m in (0, 1))
    assert plain["task"] < 4 and wide["task"] > 10  # a margin of 1 takes 16 from the right logit


@pytest.mark.parametrize(
    ("options", "cause"),
    [({}, "is for --task reid"), ({"task": "reid", "method": "stylematch"}, "in its own way")],
)
def test_what_it_does_not_suit_refuses_it(domains, tmp_path, options, cause):
    with pytest.raises(afield.UserError, match=cause):
        quick_train(domains, tmp_path / "run", settings={"train.cosine_scale": 16}, **options)
