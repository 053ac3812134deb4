import random
import shutil
import signal
import sys

import pytest

import afield
import crashes
from afield._store import run_folder
from support import weights

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name[0] != "."}


@pytest.fixture
def command(trained, domains):
    night = domains / "night"
    return ["adapt", trained, f"--target={night}", f"--labels={domains / 'dusk'}"]


@pytest.fixture
def stopped(command, tmp_path, cli):
    """As a kill just before the scores leaves it."""
    out = tmp_path / "out"
    assert cli(*command, "--out", out).status == 0
    (out / "metrics.json").unlink()
    return out


def test_an_adapt_killed_anywhere_runs_again(command, tmp_path, cli):
    whole, count = tmp_path / "whole", tmp_path / "calls"
    assert (
        crashes.in_child(crashes.killed_at_call, [*command, "--out", whole], whole, 0, count) == 0
    )
    calls, draw, left = int(count.read_text()), random.Random(0), set()
    for number in (1, *(draw.randrange(1, calls) for _ in range(3))):
        out = tmp_path / str(number)
        ending = crashes.in_child(crashes.killed_at_call, [*command, "--out", out], out, number)
        assert ending == -signal.SIGKILL
        # Its last calls only print the scores of the finished run.
        if contents(out) != contents(whole):
            left.add(frozenset(contents(out)))
            assert cli(*command, "--out", out).status == 0
        assert contents(out) == contents(whole)
    assert len(left) > 1


def test_it_runs_again_after_each_file_and_after_a_second_kill(command, tmp_path, cli, monkeypatch):
    class Killed(BaseException):
        pass

    whole = tmp_path / "whole"
    replace, left = type(whole).replace, [0]

    def counted(path, target):
        replace(path, target)
        if tmp_path in path.parents:  # and not in the cache
            left[0] -= 1
            if not left[0]:
                raise Killed

    monkeypatch.setattr(type(whole), "replace", counted)
    assert cli(*command, "--out", whole).status == 0
    assert -left[0] > len(contents(whole))
    for files in range(1, 1 - left[0]):
        left[0] = files
        with pytest.raises(Killed):
            cli(*command, "--out", tmp_path / "out")
    assert (tmp_path / "out/metrics.json").exists()
    assert cli(*command, "--out", tmp_path / "out").status == 0
    assert contents(tmp_path / "out") == contents(whole)


def test_labels_typed_into_a_stopped_run_are_kept(command, stopped, cli):
    typed = (stopped / "to-label.csv").read_text().replace(",\n", ",down\n")
    (stopped / "to-label.csv").write_text(typed)
    result = cli(*command[:-1], "--out", stopped)
    assert result.status == 0 and "to-label-stopped-1.csv" in result.err
    assert (stopped / "to-label-stopped-1.csv").read_text() == typed
    assert not (stopped / "labels.csv").exists() and (stopped / "labels-stopped-1.csv").exists()


def test_no_other_run_is_written_over(command, stopped, trained, domains, tmp_path, cli):
    before = weights(stopped)
    with run_folder.locked(stopped):
        assert "Another process" in cli(*command, "--out", stopped).err
    for words in (["adapt", stopped, *command[2:]], ["train", domains]):
        assert "run that adapt again" in cli(*words, "--out", stopped).err
    assert weights(stopped) == before

    afield.adapt(trained, target=domains / "dusk", out=stopped)  # finished, and with no report
    training = shutil.copytree(trained, tmp_path / "training")
    (training / "metrics.json").unlink()
    for folder in (stopped, training):
        assert "already holds a run" in cli(*command, "--out", folder).err
