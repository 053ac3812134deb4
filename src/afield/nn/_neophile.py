"""Style Neophile (Kang, Lee, Kim and Kwak, CVPR 2022)."""

import torch
from torch import Tensor, nn

from afield.nn._greedy import pick_novel, pick_prototypes
from afield.nn._precision import full_precision
from afield.nn._queue import Queue, from_all_ranks, from_first_rank
from afield.nn._style import EPSILON, restyle, style_of


class StyleNeophile(nn.Module):
    """Remember the styles seen in training, and give images new styles that are unlike them.

    An image's style is the mean and standard deviation of each channel of its feature map. New
    styles teach a network not to rely on style (Kang et al., CVPR 2022). Each place in a network
    needs a layer of its own, and `state_dict()` saves the styles that it holds.

    A call takes feature maps `x` (N, C, ...) and returns the same shape. A plain call remembers
    their styles and returns `x`. With `styled` set to True, it gives each image a novel style, or
    returns `x` if the layer is not yet `ready`. In eval mode a call does nothing.

    Args:
        channels: The number of channels, C.
        source_size, novel_size: How many of the latest seen and novel styles are kept.
        prototypes: How many typical styles a `refresh` picks to stand for all the seen ones.
        novel: How many novel styles a `refresh` adds.
        jitter: Candidates are seen styles plus noise. This is the size of that noise, in standard
            deviations of the seen styles.
        squared: Whether the similarity of two styles is exp(−γ‖x − y‖²), and not exp(−γ‖x − y‖).
            The layer sets γ from the median distance between the seen styles.
        select: Whether to pick the most novel candidates. False picks at random, as the paper
            does for comparison.

    Example:
        >>> import torch
        >>> from afield.nn import StyleNeophile
        >>> layer, maps = StyleNeophile(channels=16), torch.randn(8, 16, 14, 14)
        >>> plain = layer(maps)
        >>> layer.refresh()
        >>> layer(maps, styled=True).equal(plain)
        False
    """

    def __init__(
        self,
        channels: int,
        *,
        source_size: int = 1024,
        novel_size: int = 128,
        prototypes: int = 8,
        novel: int = 8,
        jitter: float = 1.0,
        squared: bool = False,
        select: bool = True,
    ) -> None:
        super().__init__()
        if min(channels, source_size, novel_size, prototypes, novel) < 1 or not jitter >= 0:
            raise ValueError("Sizes and counts must be 1 or more, and jitter 0 or more.")
        self._prototypes, self._novel, self._jitter = prototypes, novel, jitter
        self._squared, self._select = squared, select
        self._seen_means, self._seen_deviations = (Queue(source_size, channels) for _ in range(2))
        self._novel_means, self._novel_deviations = (Queue(novel_size, channels) for _ in range(2))

    @property
    def ready(self) -> bool:
        """Whether the layer has a novel style to give, which takes a successful `refresh`.

        Example:
            >>> from afield.nn import StyleNeophile
            >>> StyleNeophile(channels=16).ready
            False
        """
        return self._novel_means.filled > 0

    def forward(self, x: Tensor, styled: bool = False) -> Tensor:
        if not self.training or (styled and not self.ready):
            return x
        if styled:
            new_style = (_draw(self._novel_means, len(x)), _draw(self._novel_deviations, len(x)))
            return restyle(x, style_of(x, unbiased=False), new_style)
        means, deviations = style_of(x.detach(), unbiased=False)
        self._seen_means.push(from_all_ranks(means))
        self._seen_deviations.push(from_all_ranks(deviations))
        return x

    @torch.no_grad()
    def refresh(self) -> None:
        """Find more novel styles. Call it every few training steps.

        It adds styles that are unlike the seen ones, the earlier novel ones and each other. It
        does nothing until the layer has seen enough to pick from, which is 8 images by default.

        Example:
            >>> import torch
            >>> from afield.nn import StyleNeophile
            >>> layer = StyleNeophile(channels=16)
            >>> plain = layer(torch.randn(8, 16, 14, 14))
            >>> layer.refresh()
            >>> layer.ready
            True
        """
        seen = self._seen_means
        if seen.filled < min(max(self._prototypes, self._novel), len(seen.rows)):
            return
        for source, novel, floor in (
            (self._seen_means, self._novel_means, -torch.inf),
            (self._seen_deviations, self._novel_deviations, EPSILON**0.5),
        ):
            novel.push(
                from_first_rank(self._find_novel(source.contents(), novel.contents(), floor))
            )

    @full_precision
    def _find_novel(self, seen: Tensor, known: Tensor, floor: float) -> Tensor:
        noise = torch.randn_like(seen) * self._jitter * seen.std(0, correction=0)
        candidates = (seen + noise).clamp(min=floor)
        count = min(self._novel, len(seen))
        if not self._select:
            return candidates[torch.randperm(len(seen), device=seen.device)[:count]]

        centre = seen.mean(0)  # cdist expands the square, which is accurate only near the origin

        def distance(a: Tensor, b: Tensor) -> Tensor:
            return torch.cdist(a - centre, b - centre) ** (2 if self._squared else 1)

        among_seen = distance(seen, seen).fill_diagonal_(0)
        gamma = 1 / among_seen.median().clamp(min=EPSILON)
        prototypes = pick_prototypes((-gamma * among_seen).exp(), min(self._prototypes, len(seen)))
        kernel = (-gamma * distance(candidates, candidates).fill_diagonal_(0)).exp()
        to_familiar = (-gamma * distance(candidates, torch.cat([seen[prototypes], known]))).exp()
        return candidates[pick_novel(kernel, kernel.mean(1) - to_familiar.mean(1), count)]


def _draw(queue: Queue, count: int) -> Tensor:
    return queue.contents()[torch.randint(queue.filled, (count,), device=queue.rows.device)]


@full_precision
def consistency_loss(logits: Tensor, other_logits: Tensor, temperature: float = 4.0) -> Tensor:
    """Measure how much two predictions for the same images disagree.

    Style Neophile (Kang et al., CVPR 2022) uses it to make a restyled image get the same answer as
    the plain one. Gradients reach both predictions.

    Args:
        logits, other_logits: The two predictions for N images and K classes, each shaped (N, K).
        temperature: Both are divided by this before the softmax. A higher one softens them.

    Returns:
        A scalar: the Kullback-Leibler divergence in both directions, added, and averaged over rows.

    Example:
        >>> import torch
        >>> from afield.nn import consistency_loss
        >>> logits = torch.randn(8, 5)
        >>> consistency_loss(logits, logits)
        tensor(0.)
    """
    log_q = (logits / temperature).log_softmax(1)
    other_log_q = (other_logits / temperature).log_softmax(1)
    return ((log_q.exp() - other_log_q.exp()) * (log_q - other_log_q)).sum(1).mean()
