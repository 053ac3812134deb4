import json

from hypothesis import given
from hypothesis import strategies as st

import afield
from changes import change, on_linux, trials, under_a_cap


@on_linux
def test_a_changed_cell_gives_its_table_or_one_message(recipe, domains, tmp_path, monkeypatch):
    monkeypatch.setattr("afield._bench.plot.as_png", lambda *_: b"")  # the slow part
    file, options = recipe(), {"data": domains, "out": tmp_path / "out", "tasks": "day"}
    (cell,) = afield.bench(file, **options).runs.values()

    @trials(80)
    @given(st.sampled_from([cell / "metrics.json", cell.with_suffix(".json")]), st.data())
    def check(stored, data):
        whole = stored.read_text()
        stored.write_text(json.dumps(change(data, json.loads(whole))))
        try:
            with under_a_cap():
                assert "erm" in afield.bench(file, **options).markdown
        finally:
            stored.write_text(whole)

    check()
