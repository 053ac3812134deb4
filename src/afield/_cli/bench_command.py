"""bench."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import afield
from afield._cli.options import parse_setting
from afield._errors import RunError, UserError, first_few


def bench(
    recipe: Annotated[
        str,
        Argument(
            metavar="RECIPE",
            help="A bench or training recipe, by name or file. On your own domains, try"
            " generalize or adapt.",
        ),
    ],
    data: Annotated[
        Path, Option(metavar="ROOT", help="The data set's folder: ROOT/domain/class/image.")
    ],
    out: Annotated[
        Path, Option(metavar="DIR", help="Where runs and tables go. Name it again to go on.")
    ],
    methods: Annotated[
        list[str] | None,
        Option(metavar="a,b,c", help="Only these rows. A method with no row gets one."),
    ] = None,
    tasks: Annotated[list[str] | None, Option(metavar="a,b,c", help="Only these tasks.")] = None,
    seeds: Annotated[
        list[str] | None, Option(metavar="0,1,2", help="These seeds, on every task.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="SECTION.KEY=VALUE", help="For every cell. Repeatable."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the cells and the expected time; leave DIR alone.")
    ] = False,
    submit: Annotated[
        str | None, Option(metavar="slurm|local", help="Run the cells as jobs, through submitit.")
    ] = None,
    job: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="What a job asks for, as partition=gpu. Repeatable."),
    ] = None,
) -> None:
    """Compare methods over tasks and seeds, as tables and a plot."""
    from afield._console import log

    if bad := [text for text in job or [] if "=" not in text]:
        raise UserError(f"--job takes key=value, not '{bad[0]}'.")
    found = afield.bench(
        recipe,
        data=data,
        out=out,
        methods=methods or (),
        tasks=tasks or (),
        seeds=seeds or (),
        settings=dict(map(parse_setting, settings or [])),
        dry_run=dry_run,
        submit=submit,
        job=dict(text.split("=", 1) for text in job or []),
    )
    if found.runs or not dry_run:
        print(f"\n{found}" if dry_run else found, end="")
    if found.files:
        log.info(f"Wrote {first_few(file.name for file in found.files)} in {out / 'tables'}.")
    if found.failed:
        causes = "".join(f"\n  {folder}: {why}" for folder, why in found.failed.items())
        raise RunError(f"These cells failed. The same command tries them again.{causes}")
