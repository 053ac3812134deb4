"""The advised commands give a model with another backbone what the adapted one had."""

import shlex
import shutil
from pathlib import Path

import pytest

from afield._store.card import load_card
from afield._store.model import load_model
from afield._tasks.classification.report import stronger
from places import drawn, keep, labelled, write_site
from support import quick_train

NORTH = ["north"]  # the target of `field.first`, which need not be trained again
TABLE_FIRST = "--target more.csv --target south --target north"  # whose first and last are one site


def at_each_site(run):
    model = load_model(run, load_card(run))[0]
    cards = {site: model.at(site).card for site in model.sites}
    return model.card.site, {
        site: (own.priors, own.review.max_error, own.review.recall, model.sites[site].labelled)
        for site, own in cards.items()
    }


@pytest.fixture
def follow_advice(cli, monkeypatch):
    def follow(first, run, has_labels):
        """Returns the runs that the advised `adapt` commands made."""
        monkeypatch.setattr(stronger, "PHOTO_BACKBONE", load_card(run).architecture.backbone.name)
        advice = stronger.stronger_encoder(run, has_labels)
        train, *rest = (shlex.split(line)[1:] for _, line in advice)
        shutil.copytree(first, train[-1])  # in place of a run with the large backbone
        assert [cli(*words).status for words in rest] == [0] * len(rest)
        return [Path(words[-1]) for words in rest]

    return follow


@pytest.mark.parametrize(
    ("trained_with", "history", "commands"),
    [
        (NORTH, ["--priors Rings=0.7", "--labels north.csv --max-error 0.2"], 1),
        (NORTH, ["--labels north.csv", "--target south --priors down=0.6 --max-error 0.2"], 2),
        (NORTH, ["--priors rings=0.6 --recall down=0.9", "--target south --priors down=0.6"], 3),
        (NORTH, ["--labels slants.csv --new-class slant", "--priors slant=0.1"], 2),
        (NORTH, ["--target ./south.csv --root south --priors down=0.6"], 2),
        ([], ["--labels north.csv", "--priors rings=0.6", "--target south"], 3),
        ([], ["--target north --priors rings=0.7", "--target more --priors rings=0.1"], 1),
        ([], ["--labels north.csv", "--priors rings=0.6"], 2),
        ([], ["--labels north.csv"], 1),
        ([], [TABLE_FIRST, "--target south --priors down=0.6"], 2),
        (["north", "south"], ["--priors rings=0.7"], 1),
        (["north", "south"], ["--target north --priors rings=0.7", "--target south"], 2),
    ],
)
def test_each_site_keeps_its_labels_priors_and_wishes(
    trained_with, history, commands, field, tmp_path, cli, monkeypatch, follow_advice
):
    monkeypatch.chdir(tmp_path)
    north, south = (
        sorted(shutil.copytree(own, tmp_path / own.name).iterdir())
        for own in (field.north, field.south)
    )
    write_site(Path("more"), "north", 90, first=500)
    slants = [keep(drawn("north", n, 1.0)[0], tmp_path / f"{n}.png", "slant") for n in range(12)]
    labelled("north.csv", north[:45])
    Path("more.csv").write_text("\n".join(["path", *map(str, Path("more").iterdir())]))
    labelled("slants.csv", slants + north[:30])
    Path("south.csv").write_text("\n".join(["path", *(own.name for own in south)]))
    run = first = field.first
    if trained_with != NORTH:
        run = first = quick_train(
            field.home, tmp_path / "a", method="lda", target=trained_with
        ).path
    for number, words in enumerate(history):
        assert cli("adapt", run, *words.split(), "--out", f"run{number}").status == 0
        run = Path(f"run{number}")

    made = follow_advice(first, run, any("--labels" in words for words in history))
    assert len(made) == commands
    assert at_each_site(made[-1]) == at_each_site(run)


def test_one_relative_path_typed_in_two_folders_is_two_targets(
    field, tmp_path, cli, monkeypatch, follow_advice
):
    run = first = quick_train(field.home, tmp_path / "a", method="lda").path
    for site, prior in ((field.north, "rings=0.7"), (field.south, "down=0.6")):
        monkeypatch.chdir(shutil.copytree(site, tmp_path / site.name / "images").parent)
        out = tmp_path / f"at-{site.name}"
        assert cli("adapt", run, "--target", "images", "--priors", prior, "--out", out).status == 0
        run = out

    monkeypatch.chdir(tmp_path)
    sites = at_each_site(follow_advice(first, run, False)[-1])[1]
    priors = {site: own[0] for site, own in sites.items()}
    assert priors == {"north/images": {"rings": 0.7}, "south/images": {"down": 0.6}}
