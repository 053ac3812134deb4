"""demo, train, resume and methods."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import afield
from afield._cli import rl_commands
from afield._cli.finished import print_run
from afield._cli.options import (
    Device,
    Group,
    ImageColumn,
    LabelColumn,
    Layout,
    MaxError,
    Moved,
    Precision,
    Priors,
    Recall,
    Root,
    RunFolder,
    Task,
    parse_descriptions,
    parse_setting,
    parse_shares,
)
from afield._errors import MESSAGE_FILE


def demo(
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="Where to write. Default: afield-demo.")
    ] = None,
) -> None:
    """Do the whole job on images that afield draws itself."""
    from afield._demo.story import run_demo

    run_demo(folder)


def train(
    out: Annotated[Path, Option(metavar="RUN", help="The folder to write the run to.")],
    sources: Annotated[
        list[str] | None,
        Argument(
            metavar="SOURCE...",
            help="Labelled images: class folders, a folder of domains, a list or a CSV.",
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        Option(
            metavar="PATH",
            help="Images from where the model will be used. Labels only score it. Repeatable.",
        ),
    ] = None,
    unlabeled: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="More images from the source domains. Repeatable."),
    ] = None,
    test: Annotated[
        list[str] | None,
        Option(
            metavar="PATH", help="Labelled images that only score the finished model. Repeatable."
        ),
    ] = None,
    validation: Annotated[
        list[str] | None,
        Option(
            metavar="PATH",
            help="Labelled images to validate on, in place of a held-back part. Repeatable.",
        ),
    ] = None,
    group: Group = None,
    root: Root = None,
    layout: Layout = None,
    image_column: ImageColumn = None,
    label_column: LabelColumn = None,
    method: Annotated[
        str | None, Option(metavar="NAME[+NAME...]", help="Default: auto. See: afield methods.")
    ] = None,
    backbone: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="A timm name, a Hugging Face id, a local folder, alexnet, digits or osnet.",
        ),
    ] = None,
    pretrained: Annotated[
        bool | None,
        Option(help="Start from published weights, or from random ones.", show_default=False),
    ] = None,
    freeze: Annotated[
        bool | None,
        Option(
            help="Train only the head, on features that are computed once and cached.",
            show_default=False,
        ),
    ] = None,
    open_set: Annotated[
        bool | None,
        Option("--open-set", help="Expect classes that no source has, and answer 'unknown'."),
    ] = None,
    classes: Annotated[
        str | None,
        Option(
            metavar="a,b,c",
            help="Train on these classes only. With no source, their names make the model.",
        ),
    ] = None,
    describe: Annotated[
        list[str] | None,
        Option(metavar="CLASS=TEXT", help="What a class looks like, in your words. Repeatable."),
    ] = None,
    labels_per_class: Annotated[
        int | None,
        Option(metavar="N", help="Keep N labels a class in each source; use the rest unlabelled."),
    ] = None,
    task: Task = None,
    max_error: MaxError = None,
    recall: Recall = None,
    priors: Priors = None,
    steps: Annotated[int | None, Option(metavar="N", help="How many updates.")] = None,
    batch_size: Annotated[
        int | None, Option(metavar="N", help="Labelled images an update, in each process.")
    ] = None,
    image_size: Annotated[
        str | None, Option(metavar="N|HxW", help="In pixels. Default: the backbone's own.")
    ] = None,
    lr: Annotated[float | None, Option(metavar="RATE", help="The learning rate.")] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Decides everything random. Default: 0.")
    ] = None,
    device: Device = None,
    precision: Precision = None,
    devices: Annotated[
        int | None, Option(metavar="N", help="Train in N processes, through torchrun.")
    ] = None,
    budget: Annotated[
        str | None, Option(metavar="TIME", help="The time that auto may plan for, such as 10m.")
    ] = None,
    recipe: Annotated[
        str | None,
        Option(metavar="NAME|FILE.toml", help="Settings to start from; options override them."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="SECTION.KEY=VALUE", help="Any setting of a recipe. Repeatable."),
    ] = None,
) -> None:
    """Fit a model to labelled images."""
    with _finishing(out):
        afield.train(
            sources,
            out=out,
            target=target,
            unlabeled=unlabeled,
            test=test,
            root=root,
            layout=layout,
            validation=validation,
            group=group,
            image_column=image_column,
            label_column=label_column,
            method=method,
            backbone=backbone,
            pretrained=pretrained,
            freeze=freeze,
            open_set=open_set,
            classes=classes,
            describe=parse_descriptions(describe),
            labels_per_class=labels_per_class,
            task=task,
            max_error=max_error,
            recall=parse_shares(recall, "--recall"),
            priors=parse_shares(priors, "--priors"),
            steps=steps,
            batch_size=batch_size,
            image_size=image_size,
            lr=lr,
            seed=seed,
            device=device,
            precision=precision,
            devices=devices,
            budget=budget,
            recipe=recipe,
            settings=dict(map(parse_setting, settings or [])),
        )


def resume(run: RunFolder, root: Moved = None) -> None:
    """Go on with a run after an interruption."""
    if rl_commands.holds_agent(run):
        rl_commands.resume(run)
        return
    with _finishing(run):
        afield.resume(run, root=root)


def methods() -> None:
    """List each method: what it needs, and when to pick it."""
    from afield._config.methods import (
        ADVICE,
        AUTO,
        AUTO_ADVICE,
        ERM,
        ERM_ADVICE,
        describe,
        known_methods,
        needs_of,
    )
    from afield._config.recipes import built_in_recipes
    from afield._console import print_table

    rows = [(name, describe(own.needs), ADVICE[name]) for name, own in known_methods().items()]
    print_table(
        ("method", "needs", "when to pick it"),
        [(AUTO, "a download", AUTO_ADVICE), (ERM, describe(needs_of({})), ERM_ADVICE), *rows],
        left=3,
    )
    print("\nJoin methods with +, as in --method fixmatch+mixstyle.")
    print(f"Recipes: {', '.join(built_in_recipes())}.")


@contextlib.contextmanager
def _finishing(folder: Path) -> Iterator[None]:
    """Print the run's scores at the end, or how to go on after an interruption."""
    from afield._console import command, log

    speaks = os.environ.get("RANK", "0") == "0" and MESSAGE_FILE not in os.environ
    try:
        yield
    except KeyboardInterrupt:
        if speaks and (folder / "config.toml").exists():
            log.info(f"Stopped. Go on with: {command('resume', folder)}")
        raise
    if speaks:
        print_run(folder)
