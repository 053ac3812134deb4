"""Re-ranking by k-reciprocal neighbours (Zhong, Zheng, Cao and Li, 2017).

Two images of one identity tend to share their neighbours, even where they are not each other's
nearest. The paper puts all queries among the neighbours. Here only the gallery is, so that a
query's matches do not depend on its company.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from afield._errors import UserError

_MOST_GALLERY, _MOST_NEIGHBOURS = 100_000, 100  # every two rows are compared
_COSINE_SHARE, _AVERAGED_SHARE, _ROWS_AT_ONCE = 0.3, 0.3, 256


def check_reranking(neighbours: int, gallery: int) -> None:
    if (
        not isinstance(neighbours, int)
        or not 0 <= neighbours <= _MOST_NEIGHBOURS
        or neighbours == 1
    ):
        raise UserError(
            f"--rerank takes a number of neighbours from 2 to {_MOST_NEIGHBOURS}, not"
            f" {neighbours!r}. Give about as many as an identity has images in the gallery."
        )
    if neighbours and gallery > _MOST_GALLERY:
        raise UserError(
            f"Re-ranking takes a gallery of up to {_MOST_GALLERY:,} images, and this one has"
            f" {gallery:,}. Leave out --rerank."
        )


class Reranker:
    def __init__(self, gallery: Tensor, neighbours: int) -> None:
        """`gallery` has rows of unit length."""
        self._gallery, self._count = gallery, min(neighbours + 1, len(gallery))
        self._averaged = max(round(_AVERAGED_SHARE * neighbours), 1)
        found = [(own @ gallery.T).topk(self._count) for own in gallery.split(_ROWS_AT_ONCE)]
        cosines, rows = (torch.cat(parts) for parts in zip(*found, strict=True))
        # A row counts an image among its neighbours if that is at least this near.
        self._reach = cosines[:, -1] - 1e-6
        self._own = self._reciprocal(cosines, rows)
        self._encoded = (self._summed(rows[:, : self._averaged]) / self._averaged).tocsc()

    def similarities(self, queries: Tensor) -> Tensor:
        """(N, gallery). Mostly the overlap of two images' neighbours, and partly their cosine."""
        plain = queries @ self._gallery.T
        cosines, rows = plain.topk(self._count)
        summed = self._reciprocal(cosines, rows) + self._summed(rows[:, : self._averaged - 1])
        encoded, shared = (summed / self._averaged).tocsr(), np.zeros(plain.shape, np.float32)
        for row, (start, end) in enumerate(zip(encoded.indptr, encoded.indptr[1:], strict=False)):
            theirs = self._encoded[:, encoded.indices[start:end]]
            mine = np.repeat(encoded.data[start:end], np.diff(theirs.indptr))
            np.add.at(shared[row], theirs.indices, np.minimum(mine, theirs.data))
        return torch.from_numpy(shared / (2 - shared)).lerp(plain, _COSINE_SHARE)

    def _reciprocal(self, cosines: Tensor, rows: Tensor) -> sparse.csr_array:
        """Each image's weights, summing to 1, on those neighbours that would count it as theirs."""
        weights = (2 * cosines - 2).exp() * (cosines >= self._reach[rows])
        return self._spread(weights / weights.sum(1, keepdim=True).clamp(min=1e-12), rows)

    def _summed(self, rows: Tensor) -> sparse.csr_array:
        return self._spread(torch.ones(rows.shape), rows) @ self._own

    def _spread(self, values: Tensor, rows: Tensor) -> sparse.csr_array:
        starts = np.arange(len(rows) + 1) * rows.shape[1]
        return sparse.csr_array(
            (values.flatten().numpy(), rows.flatten().numpy(), starts),
            shape=(len(rows), len(self._gallery)),
        )
