from torch import Tensor

from afield._methods.base import Needs
from afield._methods.solved_head import Smooth, SolvedHead, discriminant


class Lda(SolvedHead):
    """Solve a linear head from class means, and move the means to the target if there is one."""

    needs = Needs(target_if_given=True, stands_alone=True)

    def first_groups(
        self, source: Tensor, labels: Tensor, target: Tensor, smooth: Smooth, groups: int
    ) -> Tensor:
        weight, bias = discriminant(source, labels, groups, self.config.shrinkage)
        return smooth(target @ weight + bias).argmax(1)
