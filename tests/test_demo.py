import re

import pytest


@pytest.mark.report
def test_the_demo_shows_what_a_few_labels_gain(tmp_path, cli, no_downloads):
    result = cli("demo", tmp_path / "demo")
    assert result.status == 0
    before, after = map(float, re.findall(r" target labels +([\d.]+)%$", result.out, re.MULTILINE))
    assert after > max(before, 80) and "cannot be downloaded" in result.err
    assert (tmp_path / "demo/demo.png").read_bytes().startswith(b"\x89PNG")
    assert result.out.rstrip().endswith(str(tmp_path / "demo/adapted/report.html"))
    assert (tmp_path / "demo/adapted/report.html").is_file()


def test_the_demo_overwrites_nothing(tmp_path, cli):
    (tmp_path / "mine.txt").write_text("mine")
    assert cli("demo", tmp_path).status == 2
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
