"""Short real runs of any method. As a script, one rank of the contract's pair of processes."""

import contextlib
import hashlib
import importlib
import json
import sys
from pathlib import Path
from unittest import mock

import pytest
from torch import distributed

import support
from afield import Method
from afield._config.methods import LOOP_METHODS, known_methods
from afield._heads import table
from afield._training.objective import Objective

METHODS = known_methods()
HEADS = [name for name in table.HEADS if name not in ("zeroshot", "ridge")]
SPECS = ["erm", *LOOP_METHODS, "fixmatch+mixstyle", "mixstyle+dann"]
# Without these, a method would sit out a run of four steps.
EAGER = {
    "neophile": {"every": 1, "source_size": 20, "novel_size": 12, "prototypes": 2, "novel": 2},
    "fixmatch": {"threshold": 0},
    "stylematch": {"threshold": 0},
    "svb": {"threshold": 0},
}


def train(spec, root, out, *, settings=(), eager=True, **options):
    """From day/ and dusk/ to night/. Returns the run and the objective that it trained."""
    if eager:
        own = {f"{n}.{k}": v for n in spec.split("+") for k, v in EAGER.get(n, {}).items()}
        # The neck brings BatchNorm, whose statistics are state to get right too.
        settings = {"model.neck": [32], **own, **dict(settings)}
    options = {"target": root / "night", "method": spec, "settings": dict(settings), **options}
    with mock.patch.object(
        Objective, "__init__", autospec=True, side_effect=Objective.__init__
    ) as made:
        run = support.quick_train([root / "day", root / "dusk"], out, **options)
    return run, made.call_args.args[0]


@contextlib.contextmanager
def without_pictures():
    """Drawing takes longer than a short run."""
    with pytest.MonkeyPatch.context() as patch:
        support.skip_reports(patch)
        for method in METHODS.values():
            if "draw" in vars(method):
                patch.setattr(method, "draw", Method.draw)
        yield


def fingerprints(objective):
    state = {**dict(objective.named_parameters()), **dict(objective.named_buffers())}
    return {k: hashlib.sha256(v.detach().numpy().tobytes()).hexdigest() for k, v in state.items()}


def _be_a_rank(root, out, rank):
    importlib.import_module("torch.distributed.nn")  # before the group, for the reason in `joining`
    distributed.init_process_group(
        "gloo", init_method=(out / "rendezvous").as_uri(), rank=rank, world_size=2
    )
    with without_pictures():
        for spec in SPECS:
            _, objective = train(spec, root, out / spec)
            (out / f"{spec}.{rank}.json").write_text(json.dumps(fingerprints(objective)))
        for name in HEADS:
            support.quick_train(root / "day", out / name, target=root / "night", method=name)
    distributed.destroy_process_group()


if __name__ == "__main__":
    _be_a_rank(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
