"""What `train` refuses once it knows its images, and what it says before it starts."""

from collections import Counter

from afield._config.config import Config
from afield._config.methods import needs_of, uses_target
from afield._console import log
from afield._errors import UserError, first_few
from afield._heads.priors import checked
from afield._store.dataset import Dataset


def check_dataset(config: Config, dataset: Dataset) -> None:
    needs = needs_of(config.methods)
    config.review.for_classes(dataset.classes)
    checked(config.data.priors, dataset.classes, config.open_set.enabled)
    if config.data.priors and not (dataset.target and config.task.can_adapt):
        raise UserError("--priors gives the class proportions of a target. Name one with --target.")
    if needs.unlabeled and not (dataset.unlabeled or dataset.target):
        raise UserError(
            "No image is left without a label. Lower --labels-per-class, or add --unlabeled or"
            " --target."
        )
    if config.trains and config.train.average == "swad" and not dataset.validation:
        raise UserError(
            "SWAD follows the loss on validation images, and there are none. Give five images or"
            " more of a class, raise data.validation, or set train.average=ema."
        )
    if config.open_set.enabled and not config.has_unknown_output and not dataset.validation:
        raise UserError(
            "--open-set sets its threshold on validation images, and there are none. "
            "Give five images or more of a class, or raise data.validation."
        )


def announce(config: Config, dataset: Dataset, device: str) -> None:
    sizes = Counter(item.domain for item in (*dataset.train, *dataset.validation))
    named = first_few((f"{name} ({size:,})" for name, size in sizes.items()), 8)
    log.info(f"Sources: {named or 'none'}.")
    kind = config.task.labels_are
    if len(dataset.classes) > 1:
        log.info(f"{len(dataset.classes):,} {kind}: {first_few(dataset.classes, 12)}.")
    uses = ("train", "validation", "target", "unlabeled", "test", "gallery")
    counts = (f"{len(items):,} {use}" for use in uses if (items := getattr(dataset, use)))
    log.info(f"Images: {', '.join(counts) or 'none'}.")
    for note in dataset.notes:
        log.warning(note)
    train, (height, width) = config.train, config.model.image_size or (0, 0)
    steps = f"for {train.steps:,} steps of {train.batch_size}, " if config.trains else ""
    log.info(
        f"Fitting {train.method} on {config.model.backbone} at {height} x {width}, "
        f"{steps}on {device} in {train.precision}."
    )
    if (
        config.trains
        and config.augment.flip
        and not (config.model.freeze or config.model.last_blocks)
    ):
        log.info(
            "Training images are cropped and mirrored at random. Where a mirror changes the class,"
            " pass --set augment.flip=false."
        )
    if not config.trains and train.steps > 1:
        log.info(f"{train.method} is fitted in one go, so the steps do not change it.")
    if not config.trains and config.model.has_layers_to_learn:
        log.warning("With no --steps, the layers before the head stay as they are.")
    heeds_it = uses_target(config.methods) or config.task.labels or config.data.priors
    if dataset.target and not heeds_it:
        (log.info if config.task.keeps_head else log.warning)(
            f"{train.method} learns nothing from the target's images. Methods that do are listed"
            " by: afield methods"
        )
