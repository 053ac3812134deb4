import pytest
import torch
from pytest import approx
from torch.testing import assert_close

from afield.nn import MixStyle


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def marked(rows):
    """Maps whose mean is 1 in their own row's channel and 0 in the others."""
    noise = torch.randn(rows, rows, 4, 4) * (1 + torch.rand(rows, rows, 1, 1))
    return noise - noise.mean((2, 3), keepdim=True) + torch.eye(rows)[..., None, None]


def partners(mixed):
    """Read from marked maps. A row that is its own partner has nothing off the diagonal."""
    return (mixed.mean((2, 3)) * (1 - 0.999 * torch.eye(len(mixed)))).argmax(1)


def test_one_share_a_row_mixes_both_statistics_and_the_content_stays():
    x = marked(6)
    mixed = MixStyle(p=1, alpha=3, partner="crossdomain")(x)
    share, other = mixed.mean((2, 3)).diagonal().view(6, 1, 1, 1), partners(mixed)
    mean = x.mean((2, 3), keepdim=True)
    deviation = (x.var((2, 3), correction=1, keepdim=True) + 1e-6).sqrt()
    expected = (x - mean) / deviation * (share * deviation + (1 - share) * deviation[other])
    assert_close(mixed, expected + share * mean + (1 - share) * mean[other])
    assert len(share.unique()) == 6


def test_random_partners_are_a_permutation_whatever_the_domains():
    mix, domains = MixStyle(p=1, alpha=50), torch.tensor([0, 0, 0, 0, 0, 0, 1])
    drawn = [partners(mix(marked(7), domains)).tolist() for _ in range(5)]
    assert all(sorted(draw) == list(range(7)) for draw in drawn)
    assert len(set(map(tuple, drawn))) > 1


@pytest.mark.parametrize("ids", [[0, 1], [0, 1, 2, 0, 1, 2, 0], [5, 5, 5, 5, 9]])
def test_crossdomain_partners_are_any_row_of_another_domain(ids):
    mix, domains = MixStyle(p=1, alpha=50, partner="crossdomain"), torch.tensor(ids)
    met = torch.zeros(len(ids), len(ids), dtype=torch.bool)
    for _ in range(60):
        met[range(len(ids)), partners(mix(marked(len(ids)), domains))] = True
    assert met.equal(domains[:, None] != domains)


@pytest.mark.parametrize("rows", [2, 6, 7])
def test_without_ids_the_halves_are_the_domains(rows):
    other = partners(MixStyle(p=1, alpha=50, partner="crossdomain")(marked(rows)))
    assert (other >= rows // 2).tolist() == [row < rows // 2 for row in range(rows)]


def test_a_batch_of_one_domain_still_mixes():
    mixed = MixStyle(p=1, alpha=50, partner="crossdomain")(marked(8), torch.zeros(8))
    assert (partners(mixed) != torch.arange(8)).sum() >= 4


@pytest.mark.parametrize("alpha", [0.1, 2.0])
def test_shares_follow_the_beta_distribution(alpha):
    x = (torch.arange(2000) < 1000).float().view(-1, 1, 1) + torch.tensor([-1.0, 1])
    shares = MixStyle(p=1, alpha=alpha, partner="crossdomain")(x).mean((1, 2))[:1000]
    assert shares.mean().item() == approx(0.5, abs=0.05)
    assert shares.var().item() == approx(1 / (4 * (2 * alpha + 1)), rel=0.1)


def test_it_does_nothing_in_eval_mode_or_switched_off():
    x, off = marked(4), MixStyle(p=1)
    off.enabled = False
    assert all(layer(x) is x for layer in (MixStyle(p=1).eval(), MixStyle(p=0), off))


def test_no_gradient_passes_through_the_statistics():
    x = marked(4).requires_grad_()
    mixed = MixStyle(p=1, alpha=3, partner="crossdomain")(x)
    upstream = torch.randn_like(x)
    scale = mixed.std((2, 3), keepdim=True) / x.std((2, 3), keepdim=True)
    assert_close(torch.autograd.grad(mixed, x, upstream)[0], upstream * scale)


@pytest.mark.parametrize("shape", [(1, 3, 4, 4), (3, 2, 1, 1), (3, 2, 5), (2, 2, 2, 3, 4)])
def test_equal_constant_maps_of_any_shape_are_left_as_they_are(shape):
    x = torch.full(shape, 3.0)
    assert_close(MixStyle(p=1, partner="crossdomain")(x), x)


def test_bf16_keeps_its_type_and_layout_and_resolves_a_flat_channel():
    x = torch.stack([torch.full((2, 4, 4), 3.0), torch.randn(2, 4, 4)]).bfloat16()
    x, mix = x.contiguous(memory_format=torch.channels_last), MixStyle(1, 50, "crossdomain")
    torch.manual_seed(1)
    narrow = mix(x)
    torch.manual_seed(1)
    assert_close(narrow, mix(x.float()).bfloat16())
    assert narrow.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("options", [{"p": 1.5}, {"alpha": 0}, {"partner": "next"}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match="Expected"):
        MixStyle(**options)


def test_features_with_no_positions_are_refused():
    with pytest.raises(ValueError, match=r"shaped \(N, C, ...\), not \(4, 3\)"):
        MixStyle(p=1)(torch.ones(4, 3))
