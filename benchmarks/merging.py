"""What merging DINOv2-small's tokens gains in speed, and what it costs on real shifts.

python benchmarks/merging.py --data field [--speed]

The pass is written out here, since afield itself merges nothing. No row has altered views.
"""

import os
from unittest import mock

import torch
from cached import cases, over_seeds, parser_of
from races import race, speedup
from scale import print_table
from torch import Tensor
from torch.nn import functional

from afield._auto.candidates import PHOTO_BACKBONE
from afield._cli.memory import keep_freed_memory
from afield._features.embedder import BATCH, Embedder
from afield._files import cache_folder
from afield._heads.lda import LdaConfig, fit_lda
from afield._model.architecture import ModelConfig
from afield._model.backbones import load_backbone
from afield._model.from_transformers import Encoder
from afield._model.hardware import choose_hardware

HEADS = 6
# How many tokens go in each block: those that the class token looks at least.
PLANS = {"160 of 256": {3: 64, 5: 48, 7: 48}}


def merged(tokens: Tensor, sizes: Tensor, keys: Tensor, gone: Tensor) -> tuple[Tensor, Tensor]:
    """Each token that goes is averaged into the patch token with the nearest key."""

    def at(rows: Tensor, places: Tensor) -> Tensor:
        return rows.take_along_dim(places[..., None], 1)

    is_gone = torch.zeros_like(sizes[..., 0]).scatter(1, gone, 1)
    kept = is_gone.argsort(dim=1, stable=True)[:, : -gone.shape[1]]
    homes = 1 + (at(keys, gone) @ at(keys, kept[:, 1:]).mT).argmax(2, keepdim=True)
    sums = torch.cat([tokens * sizes, sizes], 2)
    sums = at(sums, kept).scatter_add(1, homes.expand(-1, -1, sums.shape[2]), at(sums, gone))
    return sums[..., :-1] / sums[..., -1:], sums[..., -1:]


def merging_pass(counts: dict[int, int]):
    def block(own: dict[str, Tensor], tokens: Tensor, sizes: Tensor, number: int):
        def linear(name: str, rows: Tensor) -> Tensor:
            return functional.linear(rows, own[f"{name}.weight"], own[f"{name}.bias"])

        def norm(name: str) -> Tensor:
            scale, shift = own[f"{name}.weight"], own[f"{name}.bias"]
            return functional.layer_norm(tokens, scale.shape, scale, shift, 1e-6)

        rows, read = norm("norm1"), slice(1 if number == 11 else None)  # only the class token ends
        queries, keys, values = (
            linear(f"attention.attention.{name}", part).unflatten(2, (HEADS, -1)).transpose(1, 2)
            for name, part in (("query", rows[:, read]), ("key", rows), ("value", rows))
        )
        bias = sizes.log().mT[:, None].to(keys.dtype)  # a merged token counts as all that it holds
        mixed = functional.scaled_dot_product_attention(queries, keys, values, bias)
        change = linear("attention.output.dense", mixed.transpose(1, 2).flatten(2))
        tokens = tokens[:, read] + own["layer_scale1.lambda1"] * change
        if number in counts:
            scores = queries[:, :, :1] @ keys.mT / keys.shape[3] ** 0.5 + bias
            flat = functional.normalize(keys.transpose(1, 2).flatten(2), dim=2)
            attention = scores.softmax(3).mean((1, 2))[:, 1:]
            gone = 1 + attention.topk(counts[number], largest=False).indices
            tokens, sizes = merged(tokens, sizes, flat, gone)
        change = linear("mlp.fc2", functional.gelu(linear("mlp.fc1", norm("norm2"))))
        return tokens + own["layer_scale2.lambda1"] * change, sizes

    blocks: list[dict[str, Tensor]] = []

    def forward(encoder: Encoder, images: Tensor) -> Tensor:
        if not blocks:
            state, starts = encoder.published_state(), [f"encoder.layer.{n}." for n in range(12)]
            blocks.extend({k.removeprefix(start): v for k, v in state.items()} for start in starts)
        tokens = encoder.model.embeddings(images)
        sizes = torch.ones_like(tokens[..., :1])
        for number, own in enumerate(blocks):
            tokens, sizes = block(own, tokens, sizes, number)
        return encoder.model.layernorm(tokens[:, 0])

    return forward


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--speed", action="store_true", help="time the passes, and score nothing")
    options = parser.parse_args()
    passes = {"none": Encoder.forward} | {name: merging_pass(own) for name, own in PLANS.items()}
    if options.speed:
        keep_freed_memory()
        embed = Embedder(
            load_backbone(ModelConfig(backbone=PHOTO_BACKBONE)), choose_hardware("cpu")
        )
        images = torch.randint(256, (BATCH, 3, 224, 224), dtype=torch.uint8)

        def timed(forward):
            return mock.patch.object(Encoder, "forward", forward)(lambda: embed(images))

        times = race({name: timed(own) for name, own in passes.items()}, 5)
        print_table(
            ("merged", "speed"), *((n, speedup(t, times["none"])) for n, t in times.items())
        )
        return
    rows, usual = [], cache_folder()
    for number, (name, forward) in enumerate(passes.items()):
        # Merged features must never be taken for the usual ones.
        os.environ["AFIELD_CACHE"] = str(usual / f"merging-{number}" if number else usual)
        with (
            mock.patch.object(Encoder, "forward", forward),
            mock.patch("afield._engine.fit_head.wanted_views", return_value=[]),
        ):
            every = list(cases(options.recipe, options.data, options.seeds))
        scores = [c.accuracy(fit_lda(c.arrays._replace(views=None), LdaConfig())) for c in every]
        rows.append((name, over_seeds(scores, every)))
    print_table(("merged", "mean accuracy"), *rows)


if __name__ == "__main__":
    main()
