"""Writes the two reference pages from the code: `make reference`. A test checks that they match."""

import inspect
import re
from pathlib import Path

import typer.main

import afield
import afield.heads
from afield._cli.main import app

DOCS = Path(__file__).parents[1] / "docs"
_MADE = "`make reference` writes this page from the code."


def _cell(text):
    return " ".join(text.split()).replace("|", r"\|")


def _commands(group, name):
    for word, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{name} {word}")
        else:
            yield f"{name} {word}", command


def commands():
    """An option that several commands share is described once."""
    every = [*_commands(typer.main.get_command(app), "afield")]

    def row(parameter):
        if parameter.param_type_name == "argument":
            return parameter.metavar, parameter.help or ""
        value = "" if parameter.is_flag else f" {parameter.metavar or 'VALUE'}"
        return ", ".join([*parameter.opts, *parameter.secondary_opts]) + value, parameter.help or ""

    def table(rows):
        lines = (f"| `{_cell(name)}` | {_cell(text)} |" for name, text in rows)
        return "\n".join(["| | |", "|---|---|", *lines])

    rows = [row(parameter) for _, command in every for parameter in command.params]
    shared = [own for own in dict.fromkeys(rows) if rows.count(own) > 2 and own[0][0] == "-"]
    blocks = ["# Commands", _MADE]
    for name, command in every:
        ours = [*map(row, command.params)]
        blocks += [f"## `{name}`", " ".join(command.help.split())]
        blocks += [table(own)] if (own := [one for one in ours if one not in shared]) else []
        if common := [f"`{one[0].split()[0]}`" for one in ours if one in shared]:
            blocks.append(f"It also takes {', '.join(common)}, as [below](#shared-options).")
    return "\n\n".join([*blocks, "## Shared options", table(shared)]) + "\n"


def _described(name, thing):
    call = ""
    if inspect.isfunction(thing):
        signature = inspect.signature(thing)
        plain = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
        call = str(inspect.Signature([own for own in plain if own.name != "self"]))
    prose = inspect.cleandoc(thing.__doc__).partition("\nExample:")[0]
    blocks = [f"## `{name}`", *[f"`{name}{call}`"] * bool(call)]
    for paragraph in prose.strip().split("\n\n"):
        title, _, rest = paragraph.partition(":\n    ")
        if rest and re.match(r"\w+(, \w+)*: ", rest):
            entries = (own.partition(": ") for own in re.split(r"\n    (?! )", rest))
            lines = [f"- `{key}`: {' '.join(text.split())}" for key, _, text in entries]
            blocks.append(
                "\n".join([f"{title}:\n"] * (title not in ("Args", "Attributes")) + lines)
            )
        else:
            blocks.append(" ".join(paragraph.split()))
    return blocks


def api():
    """`Method`, `Needs` and `Step` have a page of their own."""
    blocks = ["# Python reference", f"{_MADE} `help()` also shows an example of each name."]
    names = [name for name in afield.__all__ if name not in ("Method", "Needs", "Step")]
    things = {name: getattr(afield, name) for name in sorted(names, key=lambda own: own.istitle())}
    for name, thing in (things | {"heads.AdaptiveLDA": afield.heads.AdaptiveLDA}).items():
        blocks += _described(name, thing)
        for key, member in vars(thing).items() if inspect.isclass(thing) else ():
            is_own = inspect.isfunction(member) or isinstance(member, property)
            if is_own and not key.startswith(("_", "set_")):
                blocks += _described(f"{name}.{key}", member)
    return "\n\n".join(blocks) + "\n"


PAGES = {DOCS / "commands.md": commands, DOCS / "api.md": api}

if __name__ == "__main__":
    for page, make in PAGES.items():
        page.write_text(make(), encoding="utf-8")
