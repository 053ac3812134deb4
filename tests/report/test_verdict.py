"""The terminal and the page say the same of a run."""

import html
import json
import re
import shlex

import pytest

import afield
from afield._cli.finished import print_run
from support import modules_after

ESTIMATE = {"accuracy": 0.87, "low": 0.61, "high": 0.96, "doubts": ["The proxies <disagree>."]}
MEASURED = {"accuracy": 0.21, "low": 0.1, "high": 0.39, "images": 30, "how": "sample"}
UNLABELLED = {"target": None, "measured": None, "estimate": ESTIMATE}
NO_VERDICT = dict.fromkeys(("verdict", "labels_wanted", "measured", "answered", "review"))


@pytest.fixture(params=["terminal", "page"])
def shown(request, folder, edit, capsys):
    """The lines that a person reads of the run, with these changes to its metrics."""

    def lines(**changes):
        edit("metrics.json", **changes)
        if request.param == "terminal":
            capsys.readouterr()
            print_run(folder)
            text = capsys.readouterr().out
        else:
            page = afield.report(folder).read_text("utf-8")
            page = page[page.index("<h1>") :].partition("<h2>Scores")[0]
            text = html.unescape(re.sub("<.*?>", " ", re.sub("</(p|li|pre)>", "\n", page)))
        return [" ".join(line.split()) for line in text.splitlines() if line.strip()]

    return lines


def commands(lines):
    return [shlex.split(line) for line in lines if re.match("afield (?!cannot)", line)]


def test_an_unknown_verdict_shows_no_figure_and_asks_for_labels(shown, folder):
    (folder / "to-teach.csv").touch()
    lines = shown(**UNLABELLED, verdict="unknown", labels_wanted=40)
    assert re.match("afield cannot tell .* Label 40 images", lines[0])
    assert "The proxies <disagree>." in lines[1]
    assert not re.search("(87|61|96)%", "".join(lines))
    run, better = str(folder), f"{folder}-2"
    assert commands(lines) == [
        ["afield", "label", run],
        ["afield", "evaluate", run, f"{run}/to-label.csv"],
        ["afield", "adapt", run, "--labels", f"{run}/to-teach.csv", "--out", better],
    ]


def test_an_estimate_has_its_interval_and_doubts_beside_it(shown):
    lines = shown(**UNLABELLED, verdict="estimated")
    assert re.match(r"Expect .* about 87% .* \(61% to 96%\)", lines[0])
    assert "The proxies <disagree>." in lines[2]
    assert commands(lines)[0][1] == "label"


def test_a_good_verdict_asks_for_nothing(shown):
    sure = {"accuracy": 0.97, "low": 0.93, "high": 1, "doubts": []}
    assert not commands(shown(**UNLABELLED | {"estimate": sure}, verdict="estimated"))


@pytest.mark.parametrize(
    ("held", "said"), [(False, "was wrong: 87% (61% to 96%) is too high"), (True, "agrees")]
)
def test_labels_overrule_the_estimate(shown, held, said):
    measured = MEASURED | {"estimate_held": held}
    lines = shown(verdict="measured", measured=measured, estimate=ESTIMATE)
    assert re.match(r"On night, .* about 21% .* \(10% to 39%\)", lines[0])
    assert said in " ".join(lines) and "The proxies" not in " ".join(lines)


def test_answers_stand_beside_the_sources_shares_and_the_reviews_notes(shown):
    answered = {"down": {"target": 0.9, "sources": 0.25}, "a\nb": {"target": 0.1, "sources": 0.75}}
    review = {"unsure": 0.125, "unfamiliar": 0, "notes": ["No guarantee."]}
    lines = shown(answered=answered, review=review)
    assert "down 90.0% 25.0%" in " ".join(lines)
    assert "12.5% as unsure and 0.0% as unfamiliar" in " ".join(lines)
    assert "No guarantee." in lines


def test_a_run_with_no_target_promises_nothing_elsewhere(shown):
    lines = shown(**UNLABELLED | {"estimate": None}, verdict="unknown", sites={})
    assert "cannot tell" in lines[0]
    assert commands(lines)[0][3:5] == ["--target", "IMAGES"]


def test_a_run_stored_with_no_verdict_gets_one(shown, folder):
    target = json.loads((folder / "metrics.json").read_text())["target"]
    low = {"accuracy": 0.01, "low": 0, "high": 0.02, "doubts": []}
    lines = shown(**NO_VERDICT, format=1, estimate=low)
    assert f"{target['accuracy']:.1%}" in lines[0]
    assert "is too low" in " ".join(lines)
    assert "earlier afield" in shown(target=None)[2]
    assert "cannot tell" in shown(estimate=ESTIMATE)[0]


def test_the_report_and_the_summary_need_no_torch(folder):
    assert "torch" not in modules_after("report", folder)
    assert "rests on" in (folder / "report.html").read_text("utf-8")
    assert "torch" not in modules_after("resume", folder)  # which prints a finished run's summary


def test_evaluate_prints_each_class_with_its_counts(folder, cli, tmp_path):
    night = json.loads((folder / "images.json").read_text())["target"][0][0].rsplit("/", 2)[0]
    own = json.loads(cli("evaluate", folder, night, "--json").out)["per_class"]["across"]
    printed = cli("evaluate", folder, night).out
    assert re.search(rf"across +5 +{own['answered']} .* {own['recall']:.0%} \(\d+-\d+\)", printed)
