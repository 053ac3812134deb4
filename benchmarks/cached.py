"""The arrays that a run's head is fitted from, for benchmarks that try many heads on them."""

import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch

from afield._bench.api import plan_bench
from afield._data.dataset import Dataset
from afield._data.splits import make_dataset
from afield._data.survey import digest_all
from afield._engine.fit_head import gather_arrays
from afield._engine.ranks import Ranks
from afield._engine.scorer import label_indices
from afield._engine.workbench import Workbench
from afield._heads.base import Arrays, Head
from afield._model.backbones import Backbone
from afield._model.hardware import choose_hardware
from afield._session import Session

BACKBONE = {"model.backbone": "facebook/dinov2-small"}


class Case(NamedTuple):
    task: str
    seed: int
    arrays: Arrays
    truths: torch.Tensor  # of the target's rows; a class that no source has comes last
    held: tuple[torch.Tensor, torch.Tensor]  # the validation rows and their labels
    dataset: Dataset
    backbone: Backbone

    def accuracy(self, head: Head) -> float:
        answers = head.logits(self.arrays.target).argmax(1).clamp(max=len(self.arrays.classes))
        return 100 * float((answers == self.truths).float().mean())

    def only(self, kept: torch.Tensor) -> "Case":
        arrays = self.arrays._replace(target=self.arrays.target[kept])
        return self._replace(arrays=arrays, truths=self.truths[kept])


def cases(recipe: str, data: Path, seeds: str, tasks: tuple[str, ...] = ()) -> Iterator[Case]:
    """One for each task and seed of a bench recipe whose held-out domain is the target."""
    logging.getLogger("afield").setLevel(logging.WARNING)
    workbench = Workbench(choose_hardware(), Ranks(), seed=0)
    with tempfile.TemporaryDirectory() as out:
        plan = plan_bench(recipe, data, Path(out), "lda", tasks, seeds, BACKBONE)
    for cell in plan.cells:
        session = Session(config := cell.config(), workbench)
        roles = config.read_roles()
        survey = digest_all(roles.paths()).narrowed(session.admit)
        dataset = make_dataset(roles, *survey, config.data, cell.seed)
        scorer, store = session.build(dataset).scorer, workbench.features(config.model)
        arrays = gather_arrays(config.method_settings["lda"], scorer, store, dataset)
        # A head gets the target in this order.
        labels = [label for _, label in sorted({i.digest: i.label for i in dataset.target}.items())]
        classes = {name: index for index, name in enumerate(dataset.classes)}
        truths = torch.tensor([classes.get(label, len(classes)) for label in labels])
        truths = truths[: len(arrays.target)]
        held = scorer.last_inputs(dataset.validation), label_indices(dataset.validation, [*classes])
        yield Case(cell.task, cell.seed, arrays, truths, held, dataset, scorer.network.backbone)
