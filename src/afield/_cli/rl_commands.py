"""rl train and rl evaluate."""

import importlib.util
import json
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from typer import Option, Typer

from afield._cli.options import Device, Json, RunFolder, parse_setting
from afield._errors import missing_extra

app = Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Agents that play unseen CoinRun levels."
)


@app.command()
def train(
    out: Annotated[Path, Option(metavar="RUN", help="The folder to write the run to.")],
    method: Annotated[str | None, Option(metavar="mixstyle|erm", help="Default: mixstyle.")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="Steps of the game.")] = None,
    levels: Annotated[
        int | None, Option(metavar="N", help="Training levels. Default: 500.")
    ] = None,
    weight_decay: Annotated[float | None, Option(metavar="RATE", help="Default: 0.0001.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Default: 0.")] = None,
    device: Device = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting. Repeatable.")
    ] = None,
) -> None:
    """Train PPO on a fixed set of levels, and score it on others."""
    from afield._rl.settings import make_config

    options = {"method": method, "steps": steps, "levels": levels, "weight_decay": weight_decay}
    options |= {"seed": seed, "device": device}
    given = dict(map(parse_setting, settings or []))
    config = make_config(given | {key: v for key, v in options.items() if v is not None})
    _finish(out, lambda: _runs().train(config, out))


@app.command()
def evaluate(
    run: RunFolder,
    episodes: Annotated[int | None, Option(metavar="N", help="For each score.")] = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Score an agent and a random player, on the training levels and on unseen ones."""
    scores = _runs().evaluate(run, episodes, device)
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        _print_returns(scores)


def holds_agent(folder: Path) -> bool:
    from afield._rl.settings import SETTINGS

    return (folder / SETTINGS).is_file()


def resume(folder: Path) -> None:
    _finish(folder, lambda: _runs().resume(folder))


def _runs() -> ModuleType:
    if not all(map(importlib.util.find_spec, ("stable_baselines3", "envpool"))):
        raise missing_extra("afield rl", "rl")
    from afield._rl import runs

    return runs


def _finish(folder: Path, work: Callable[[], dict[str, Any]]) -> None:
    from afield._console import command, log

    try:
        _print_returns(work())
    except KeyboardInterrupt:
        if holds_agent(folder):
            log.info(f"Stopped. Go on with: {command('resume', folder)}")
        raise
    log.info(f"The agent, a plot of its returns and an animation are in {folder}.")


def _print_returns(scores: dict[str, Any]) -> None:
    from afield._console import print_table

    form = "{return:.2f} ({low:.2f} to {high:.2f})"
    print_table(
        ("mean return (95% interval)", "training levels", "unseen levels"),
        [
            (p, *(form.format_map(scores[p][own]) for own in ("training", "unseen")))
            for p in ("agent", "random")
        ],
    )
