import re
import shlex

import pytest

from afield._images.decoding import Decoding
from afield._report.batches import print_watch
from afield._report.watch_page import write_watch_page

ODD = "<b>june</b> $x\n猫"
DECODING = Decoding(size=(16, 16))


@pytest.fixture
def result(domains):
    image = {"path": str(domains / "day/down/001.png"), "label": "down", "familiarity": 0.1}
    same = {"path": "may", "images": 50, "status": "same", "p_value": 0.4, "distance": 0.25}
    same |= {"verdict": "estimated", "answered": {"down": 0.5, "rings": 0.5}, "unfamiliar": 0}
    same |= {"estimate": {"accuracy": 0.93, "low": 0.85, "high": 0.98, "doubts": ["Few images."]}}
    same |= {"least_familiar": [image, image | {"path": "gone.png"}], "notes": []}
    same |= {"expected": same["answered"]}
    shifted = same | {"path": ODD, "status": "shifted", "distance": 4.0, "verdict": "unknown"}
    shifted |= {"estimate": {"accuracy": 0.77, "low": 0.11, "high": 0.99, "doubts": []}}
    shifted |= {"answered": {"down": 0.9, "rings": 0.1}, "notes": ["A note."]}
    basis = {"false_alarm_rate": 0.05, "reference": "target", "expected": same["answered"]}
    basis["task"] = "classify"
    return basis | {"batches": [same, shifted, same | {"estimate": None}]}


def test_both_tell_of_the_shift_and_show_no_figure_that_cannot_be_trusted(result, capsys, tmp_path):
    print_watch(result)
    page = write_watch_page(result, tmp_path / "watch.html", DECODING).read_text("utf-8")
    for text in (capsys.readouterr().out, re.sub("<style>.*</style>", "", page, flags=re.S)):
        for part in ("1 of 3 batches has shifted", "93% (85% to 98%)", "Few images.", "A note."):
            assert part in text
        assert "down from 50% to 90%" in text
        assert "cannot tell" in text
        assert "77" not in re.sub('(src|style)=".*?"', "", text).replace(str(tmp_path.parent), "")


def test_the_page_plots_the_batches_in_order_against_the_alarm(result, tmp_path):
    page = write_watch_page(result, tmp_path / "watch.html", DECODING).read_text("utf-8")
    bars = re.findall(
        r'"level" style="height: (.*?)%"></i><i class="rule" style="bottom: (.*?)%', page
    )
    assert [float(bar) > float(alarm) for bar, alarm in bars] == [False, True, False]
    assert "<b>june" not in page
    assert page.count("<img") == 3


def test_a_name_stays_one_word_of_the_next_command(result, capsys):
    result["batches"][1]["path"] = "a b;echo $HOME"
    print_watch(result)
    assert "a b;echo $HOME" in shlex.split(capsys.readouterr().out.splitlines()[-1])
