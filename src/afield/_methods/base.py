"""What a method is."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from torch import Tensor, nn

from afield._errors import UserError
from afield._methods.step import PassInfo, Step
from afield._section import Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Losses = dict[str, Tensor]


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a method asks of a run. A list of methods is checked by these before any data loads."""

    target: bool = False  # target rows, which join the main pass
    second_domain: bool = False  # the target if there is one, or else two sources
    two_sources: bool = False
    target_afterwards: bool = False  # target rows in `after_training`, and none before
    target_if_given: bool = False  # the same, where the run has a target
    unlabeled: bool = False  # `step.unlabeled`
    pixels: bool = False  # `rows.pixels()`, even with a frozen backbone
    backbone_passes: bool = False  # cached features will not do
    trained_features: bool = False  # of no use unless a layer before the features trains
    batch_norm: bool = False  # a BatchNorm layer that trains
    separate_passes: bool = False  # source and target get BatchNorm statistics of their own
    unknown_output: bool = False  # the head gets a last output that means "unknown"
    restyles: bool = False
    replaces_task_loss: bool = False
    stands_alone: bool = False  # it undoes what other methods would teach


@dataclass(frozen=True, kw_only=True)
class Setting:
    """The sizes that a method may build its parts from."""

    width: int  # of the features
    classes: int
    domains: int  # sources
    has_target: bool
    image_size: tuple[int, int]
    site_channels: tuple[int, ...]  # site 1 first
    has_stem: bool = False  # a site 0, before the first stage
    is_linear: bool = True  # the head is one layer

    def choose_sites(self, wanted: Sequence[int] | None, default: int) -> tuple[int, ...]:
        """The sites asked for, or else the first `default` of them."""
        count = len(self.site_channels)
        sites = range(1, min(default, count) + 1) if wanted is None else sorted(set(wanted))
        if not count:
            raise UserError(
                "No style site was found in this backbone. Try a ResNet or a ViT, or larger images."
            )
        if not sites or not all(1 <= site <= count for site in sites):
            raise UserError(
                f"This backbone has style sites 1 to {count}, so sites cannot be {list(sites)}."
            )
        return tuple(sites)


class Method(nn.Module):
    """Returns named, weighted losses for a step. It owns no optimiser and never calls backward.

    Keep whatever changes during training in parameters or buffers, so that a run resumes exactly.
    """

    class Config(Section):
        """The method's settings: its table in a recipe."""

    needs: ClassVar[Needs] = Needs()
    # For other tables, such as [optimizer]. A recipe overrides them.
    defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    sites: tuple[int, ...] = ()  # where `restyle` is called

    def __init__(self, config: Any, setting: Setting) -> None:
        super().__init__()
        self.config, self.setting = config, setting
        self.build()

    def build(self) -> None:
        """Create layers and buffers from `self.config` and `self.setting`."""

    def forward(self, step: Step) -> Losses:
        return {}

    def restyle(self, x: Tensor, site: int, info: PassInfo) -> Tensor:
        """Change a feature map (N, C, ...). Rows appended in the main pass are `main.extra`."""
        return x

    def _wants_a_fresh_optimizer(self, step: Step) -> bool:
        """Before this step's update: for a loss whose scale jumps, which Adam would mistake."""
        return False

    def after_update(self, step: Step) -> None:
        """Runs without gradients, after the optimiser's step."""

    def after_training(self, steps: Iterable[Step]) -> None:
        """Runs once, without gradients, on the final weights. The batches are not augmented."""

    def draw(self, figure: "Figure", step: Step) -> None:
        """Draw the trained method's picture, given a batch in eval mode."""
