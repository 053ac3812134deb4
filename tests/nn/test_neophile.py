import pytest
import torch
from torch.testing import assert_close

from afield.nn import StyleNeophile
from afield.nn._greedy import pick_novel, pick_prototypes
from afield.nn._queue import Queue
from afield.nn._style import style_of


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def maps(rows):
    return torch.randn(rows, 3, 4, 4) * (0.5 + torch.rand(rows, 3, 1, 1)) + torch.randn(
        rows, 3, 1, 1
    )


def refreshed(rows=21, **options):
    layer = StyleNeophile(3, **options)
    layer(maps(rows))
    layer.refresh()
    return layer


def test_a_queue_forgets_its_oldest_rows():
    queue, held = Queue(4, 1), []
    for rows in torch.arange(11.0)[:, None].split([0, 3, 2, 6]):
        queue.push(rows)
        held.append(queue.contents().flatten().tolist())
    assert held == [[], [0, 1, 2], [1, 2, 3, 4], [7, 8, 9, 10]]


def test_a_plain_call_queues_the_means_and_biased_deviations():
    layer, x = StyleNeophile(3, source_size=4), maps(6).requires_grad_()
    assert layer(x) is x
    assert_close(layer._seen_means.contents(), x[2:].mean((2, 3)))
    assert_close(layer._seen_deviations.contents(), x[2:].std((2, 3), correction=0))
    assert not layer._seen_means.rows.requires_grad


def test_it_is_ready_once_a_refresh_has_enough_to_pick_from():
    layer, x = refreshed(rows=7), maps(1)
    assert not layer.ready and layer(x, styled=True) is x
    layer(x)
    assert not layer.ready
    layer.refresh()
    assert layer.ready


def test_each_refresh_pushes_out_the_oldest_novel_styles():
    layer = refreshed(novel=3, novel_size=5)
    first = layer._novel_means.contents().clone()
    layer.refresh()
    assert (len(first), layer._novel_means.filled, layer._novel_deviations.filled) == (3, 5, 5)
    assert layer._novel_means.contents()[:2].equal(first[1:])


def test_a_styled_call_draws_mean_and_deviation_apart_and_queues_nothing():
    layer = refreshed(novel=2, jitter=0.1)
    styled, drawn = layer(maps(60), styled=True), []
    for statistic, queue in (
        (styled.mean((2, 3)), layer._novel_means),
        (styled.std((2, 3), correction=0), layer._novel_deviations),
    ):
        distances, places = (statistic[:, None] - queue.contents()).norm(dim=2).min(1)
        assert distances.max() < 1e-4
        drawn.append(places.tolist())
    assert len(set(zip(*drawn, strict=True))) == 4
    assert layer._seen_means.filled == 21


@pytest.mark.parametrize("squared", [False, True])
def test_a_refresh_follows_the_definition(squared):
    layer = refreshed(rows=41, prototypes=3, novel=4, jitter=2, squared=squared)
    seen, known = layer._seen_means.contents().clone(), layer._novel_means.contents().clone()
    torch.manual_seed(1)
    layer.refresh()
    torch.manual_seed(1)
    candidates = seen + 2 * seen.std(0, correction=0) * torch.randn_like(seen)

    def distance(a, b):
        return (a[:, None] - b).norm(dim=2) ** (2 if squared else 1)

    def kernel(a, b):
        return (-distance(a, b) / distance(seen, seen).median()).exp()

    familiar = torch.cat([seen[pick_prototypes(kernel(seen, seen), 3)], known])
    witness = kernel(candidates, candidates).mean(1) - kernel(candidates, familiar).mean(1)
    expected = candidates[pick_novel(kernel(candidates, candidates), witness, 4)]
    assert_close(layer._novel_means.contents(), torch.cat([known, expected]))


def test_selection_finds_styles_further_out_than_plain_jitter():
    def novelty(layer):
        distances = torch.cdist(layer._novel_means.contents(), layer._seen_means.contents())
        return distances.amin(1).mean()

    assert novelty(refreshed(200)) > 2 * novelty(refreshed(200, select=False)) > 0


def test_novel_deviations_stay_above_zero():
    assert refreshed(jitter=50)._novel_deviations.contents().min() > 0


def test_identical_styles_and_a_tiny_queue_stay_finite():
    layer, x = StyleNeophile(3, source_size=2), torch.ones(4, 3, 2, 2)
    layer(x)
    layer.refresh()
    assert layer.ready
    assert_close(layer(x, styled=True), x)


def test_it_does_nothing_in_eval_mode():
    layer, x = refreshed().eval(), maps(4)
    assert layer(x) is x and layer(x, styled=True) is x
    assert layer._seen_means.filled == 21


def test_a_loaded_layer_carries_on_the_same():
    layer, loaded, x = refreshed(), StyleNeophile(3), maps(4)
    loaded.load_state_dict(layer.state_dict())
    outputs = []
    for each in (layer, loaded):
        torch.manual_seed(1)
        each(x)
        each.refresh()
        outputs.append(each(x, styled=True))
    assert torch.equal(*outputs)


@pytest.mark.parametrize("options", [{"novel": 0}, {"source_size": 0}, {"jitter": -1}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match="must be 1 or more"):
        StyleNeophile(3, **options)


@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_style_has_the_value_and_both_derivatives_of_its_formula(unbiased, layout):
    x = (2 + torch.randn(2, 3, 4, 2).double()).contiguous(memory_format=layout).requires_grad_()
    variance, mean = torch.var_mean(x, (2, 3), correction=int(unbiased))
    assert_close(style_of(x, unbiased=unbiased), (mean, (variance + 1e-6).sqrt()))
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda x: style_of(x, unbiased=unbiased), x)
