"""What a model keeps to tell plain images from one domain's own."""

from typing import NamedTuple

from afield._arrays import Array


class Plain(NamedTuple):
    """A regression that is high for plain images. Its arithmetic is the same on torch tensors."""

    mean: Array  # of the plain images' rows
    directions: Array  # (directions, width): those that they vary along, scaled to shrink them
    scale: Array
    landmarks: Array  # (landmarks, width): some of them, placed
    by_place: Array  # (width,): this and the next two are the regression's weights
    by_landmark: Array
    by_length: Array
    limit: Array  # of its score
    reach: Array  # for each landmark, a nearness that none of the domain's images comes to

    def holds(self, rows: Array) -> Array:
        """Whether each row is a plain image's, of a kind that the domain does not have."""
        places, nearness, length = self.terms(rows)
        score = places @ self.by_place + nearness @ self.by_landmark + length * self.by_length
        is_plain: Array = (score > self.limit) | ((nearness - self.reach).clip(min=0).sum(1) > 0)
        return is_plain

    def terms(self, rows: Array) -> tuple[Array, Array, Array]:
        places = self.placed(rows)
        squares = (places * places).sum(1)
        apart = squares[:, None] + (self.landmarks * self.landmarks).sum(1)
        apart = apart - 2 * places @ self.landmarks.T
        return places, 1 / (1 + apart) ** 2, (squares + 1e-6) ** 0.25

    def placed(self, rows: Array) -> Array:
        """Where plain images of all colours lie close together."""
        centred = rows - self.mean
        places: Array = (centred - centred @ self.directions.T @ self.directions) * self.scale
        return places

    def check(self, width: int) -> "Plain":
        """Raises ValueError unless stored arrays fit each other, and rows of that width."""
        ranks, marks = self.directions.shape[:1], self.landmarks.shape[:1]
        shapes = (width,), (*ranks, width), (), (*marks, width), (width,), marks, (), (), marks
        if tuple(own.shape for own in self) != shapes:
            raise ValueError("what it knows of plain images does not fit its head")
        return self
