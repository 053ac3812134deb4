"""The picture of an agent's returns."""

import io
from typing import Any

from matplotlib.figure import Figure

from afield._rl.game import COIN


def plot_returns(history: list[dict[str, float]], scores: dict[str, Any], method: str) -> bytes:
    figure, picture = Figure((7, 4), layout="constrained"), io.BytesIO()
    axes = figure.subplots()
    for levels, colour in (("training", "C0"), ("unseen", "C1")):
        rows = [row for row in history if f"{levels}_return" in row]
        steps, returns = [r["step"] for r in rows], [r[f"{levels}_return"] for r in rows]
        axes.plot(steps, returns, color=colour, marker=".", label=f"{levels} levels")
        final = scores["agent"][levels]
        errors = [[final["return"] - final["low"]], [final["high"] - final["return"]]]
        axes.errorbar(
            history[-1]["step"], final["return"], errors, color=colour, fmt="s", capsize=4
        )
    axes.axhline(
        scores["random"]["unseen"]["return"], color="grey", ls="--", label="random actions"
    )
    title = f"CoinRun with {method}; squares are the final scores, with 95% intervals"
    axes.set(title=title, xlabel="steps of the game", ylabel="mean return", ylim=(0, COIN))
    axes.legend()
    figure.savefig(picture, format="png", dpi=110)
    return picture.getvalue()
