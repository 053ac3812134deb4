"""The labelling page's server. test_label_page.py has what needs a browser."""

import csv
import itertools
import shlex
import shutil
import subprocess
import sys
import tomllib

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import afield
from afield._apps.label.command import open_session
from afield._apps.label.history import History
from afield._apps.label.label_file import Answer, LabelFile
from afield._apps.label.target_labels import TargetLabels
from afield._store.dataset import Item, read_dataset
from labelling import app_of, make_run, saved
from support import picture, quick_train, write_domain


@pytest.fixture(scope="module")
def _made(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("label"))


@pytest.fixture
def truths(_made):
    return _made[1]


@pytest.fixture
def run(_made, tmp_path):
    return shutil.copytree(_made[0], tmp_path / "run")


@pytest.fixture
def start(client_of):
    return lambda run: client_of(app_of(run), params={"token": "secret"})


@pytest.fixture
def client(run, start):
    return start(run)


@pytest.fixture
def writes(monkeypatch):
    """The answers of each write."""
    seen, write = [], TargetLabels.write
    monkeypatch.setattr(TargetLabels, "write", lambda *own: (seen.append(own[1]), write(*own)))
    return seen


def ask(client, tab, action="", queue="target", **body):
    method, address = "POST" if action else "GET", f"/queues/{queue}{action}"
    return client.request(method, address, params={"tab": tab}, json=body if action else None)


def label(client, names, tab="a", queue="target"):
    """Answers the next images, and gives their offers. None skips one."""
    offers = []
    for name in names:
        offers.append(offer := ask(client, tab, queue=queue).json()["offer"])
        given = {"image": offer["image"], "label": name, "surely_new": True}
        assert ask(client, tab, "/answer", queue, **given).status_code == 200
    return offers


def keys_of(client):
    return {own["name"]: own["key"] for own in ask(client, "a").json()["classes"]}


def test_two_tabs_get_other_images_and_lose_no_label(run, client, truths):
    given, kinds = {}, []
    for tab in "ab" * 12:
        offer = ask(client, tab).json()["offer"]
        assert offer["file"] not in given and offer == ask(client, tab).json()["offer"]
        assert (offer["suggestion"] is None) == (offer["kind"] == "random")
        given[offer["file"]] = name = truths[offer["file"]]
        kinds.append(offer["kind"])
        assert ask(client, tab, "/answer", image=offer["image"], label=name).status_code == 200
        assert saved(run) == given
    assert 8 <= kinds.count("chosen") <= 16
    assert kinds.count("random") <= afield.load(run).evaluate(run / "labels.csv")["images"] < 20


def test_a_tab_never_replaces_a_label_that_it_has_not_seen(run, client):
    (offer,) = label(client, ["down"])
    image, first = offer["image"], saved(run)
    assert ask(client, "b", "/answer", image=image, label="rings").json()["saved"] == "down"
    for harmless in (None, "down"):
        assert ask(client, "b", "/answer", image=image, label=harmless).json()["step"] is None
    assert saved(run) == first
    ask(client, "b", "/answer", image=image, label="rings", seen="down")
    assert saved(run) == {offer["file"]: "rings"}


def test_every_answer_is_written_with_how_its_image_was_offered(client, writes):
    offers = label(client, ["down", "down", None, None])
    assert {offer["kind"] for offer in offers} == {"random", "chosen"}
    assert [(own.kind, own.skipped) for (own,) in writes] == [
        (offer["kind"], n > 1) for n, offer in enumerate(offers)
    ]
    random = [offer for offer in offers[2:] if offer["kind"] == "random"]
    assert client.get("/progress").json()["skipped"] == len(random) == 1
    image = random[0]["image"]
    ask(client, "b", "/answer", image=image, label="rings")
    ask(client, "b", "/answer", image=image, label="down", seen="rings")
    assert writes[4:] == [[Answer(image, "random", "rings")], [Answer(image, "change", "down")]]
    assert client.get("/progress").json()["skipped"] == 0


def test_no_class_is_added_without_a_yes(run, client):
    offer = ask(client, "a").json()["offer"]
    for typed, meant, nearest in (("rigns", "rings", "rings"), ("acr", None, "across")):
        reply = ask(client, "a", "/answer", image=offer["image"], label=typed).json()
        assert (reply["new"], reply["meant"], reply["nearest"]) == (typed, meant, nearest)
    assert not (run / "labels.csv").exists()
    label(client, ["=1+1"])
    assert keys_of(client)["=1+1"] == "4" and saved(run) == {offer["file"]: "'=1+1"}
    assert list(open_session(run).queues["target"].labels.values()) == ["=1+1"]


@pytest.mark.parametrize(
    ("name", "to", "labels", "added"),
    [
        ("crak", "crack", ["crack", "crack", "dent", "down"], {"crack": "4", "dent": "5"}),
        ("crak", "Crak", ["Crak", "Crak", "dent", "down"], {"Crak": "4", "dent": "5"}),
        ("crak", "DENT", ["dent", "dent", "dent", "down"], {"dent": "5"}),
        ("crak", None, ["dent", "down"], {"dent": "5"}),
        ("down", "rings", ["crak", "crak", "dent", "rings"], {"crak": "4", "dent": "5"}),
    ],
)
def test_a_class_is_renamed_merged_or_removed_in_one_step(
    run, client, writes, name, to, labels, added
):
    label(client, ["crak", "dent", "crak", "down"])
    before = saved(run), keys_of(client)
    ask(client, "a", "/move", label=name, to=to, surely_new=True)
    assert sorted(saved(run).values()) == labels and len(writes) == 5
    assert keys_of(client) == {"across": "1", "down": "2", "rings": "3", **added}
    ask(client, "a", "/undo")
    assert (saved(run), keys_of(client)) == before


def test_after_a_restart_a_new_tab_takes_back_the_newest_label_and_names_it(run, client, start):
    old = label(client, ["down"] * 2)
    client = start(run)
    new = label(client, ["rings"] * 4)
    for offer in reversed(old + new):
        assert ask(client, "fresh").json()["undo"]["first"]["file"] == offer["file"]
        view = ask(client, "fresh", "/undo").json()
        assert view["step"]["first"]["file"] == view["offer"]["file"] == offer["file"]
        assert offer["file"] not in saved(run)
    assert view["undo"] is None


_STEPS = st.dictionaries(st.sampled_from("xyz"), st.sampled_from(["a", "b", None]), min_size=1)


@settings(max_examples=20)
@given(st.lists(_STEPS, max_size=6))
def test_undo_and_redo_pass_through_the_same_states(tmp_path_factory, steps):
    images = [Item(f"/{name}.png", name, None, "site") for name in "xyz"]
    file = LabelFile(tmp_path_factory.mktemp("history") / "labels.csv", images, ["a", "b"])
    history, states = History(file, file.write), [({}, set())]
    for step in steps:
        if history.do("tab", [Answer(d, "chosen", own, not own) for d, own in step.items()]):
            states.append((file.labels, set(file.skipped)))
    for move, wanted in ((history.undo, states[-2::-1]), (history.redo, states[1:])):
        for state in wanted:
            assert move("tab") and (file.labels, set(file.skipped)) == state
        assert not move("tab")


def test_the_grid_teaches_and_keeps_clear_of_the_random_draw(run, client, truths, writes, until):
    def grid(**query):
        return client.get("/queues/target/grid", params={"most": 60, **query}).json()

    shown = {name: grid(label=name)["images"] for name in grid()["counts"]}
    every = {own["image"] for images in shown.values() for own in images}
    assert len(every) == 40
    assert all(truths[own["file"]] == name for name, images in shown.items() for own in images)
    offers = label(client, ["down"] * 18)
    until(lambda: not client.get("/progress").json()["learning"])
    assert every.isdisjoint(own["image"] for own in offers if own["kind"] == "random")

    still = {own["image"] for name in grid()["counts"] for own in grid(label=name)["images"]}
    assert still < every - {own["image"] for own in offers}
    before = saved(run)
    view = ask(client, "a", "/confirm", images=[*every], label="rings").json()
    assert {(own.digest, own.kind) for own in writes[-1]} == {(d, "grid") for d in still}
    assert view["step"]["count"] == len(still) and before.items() <= saved(run).items()
    ask(client, "a", "/undo")
    assert saved(run) == before


@pytest.mark.report
def test_finish_after_a_hand_edit_makes_a_new_model(run, client):
    label(client, ["down", "down"])
    first, again = (ask(client, "a", "/finish").json()["path"] for _ in range(2))
    assert first == again and "<h1" in client.get("/report").text
    (file := run / "labels.csv").write_text(file.read_text().replace(",down", ",rings", 1))
    second = ask(client, "a", "/finish").json()["path"]
    assert second != first and saved(run.parent / second) == saved(run)
    assert sorted(saved(run).values()) == ["down", "rings"]


def test_an_adapted_run_has_the_first_runs_examples_suspects_and_keys(
    run, client, start, monkeypatch
):
    label(client, ["zebra", "ant"])
    first = ask(client, "a").json()
    with monkeypatch.context() as patch:  # so that the runs name each other by relative paths
        patch.chdir(run.parent)
        afield.adapt(afield.adapt("run", out="later/second").path, out="third")
    view = ask(start(run.parent / "third"), "a").json()
    assert view["queues"] == first["queues"] and "suspects" in view["queues"]
    for own, earlier in zip(view["classes"], first["classes"], strict=True):
        assert own | {"added": None} == earlier | {"added": None} and own["examples"]

    finished = run.parent / ask(client, "a", "/finish").json()["path"]
    shutil.rmtree(run)
    assert keys_of(start(finished)) == {own["name"]: own["key"] for own in first["classes"]}


def test_stored_keys_are_read(run, start):
    (run / "keys.json").write_text('{"format": 1, "keys": {"rings": "r", "gone": "1"}}')
    assert keys_of(start(run)) == {"rings": "r", "across": "1", "down": "2"}


def test_only_the_person_who_started_it_gets_only_the_runs_images(client):
    digest = ask(client, "a").json()["offer"]["image"]
    assert client.get(f"/images/{digest}").content.startswith(b"\xff\xd8")
    assert "default-src 'none'" in client.get("/").headers["content-security-policy"]
    for address in ("/", f"/images/{digest}", "/page/page.js", "/progress"):
        assert client.get(address, params={"token": "guess"}).status_code == 403
        assert client.get(address, headers={"Host": "site.example"}).status_code == 403
        assert client.get(address, headers={"Origin": "http://site.example"}).status_code == 403
    for address in ("/images/" + "0" * 32, "/images/..%2Fmodel.json", "/page/..%2Fapp.py"):
        assert client.get(address).status_code in (404, 422)


def test_a_withdrawn_correction_leaves_the_table(run, client):
    (offer,) = label(client, ["rings"], queue="suspects")
    assert (offer["file"], offer["label"], offer["suggestion"]) == ("misfiled.png", "down", "rings")
    ask(client, "a", "/finish", "suspects")
    corrected = saved(run, "corrected-sources.csv")
    assert len(corrected) == 46 and corrected["misfiled.png"] == "rings"
    ask(client, "a", "/answer", "suspects", image=offer["image"], label="across", seen="rings")
    assert saved(run, "corrected-sources.csv") == corrected | {"misfiled.png": "across"}
    for _ in range(2):
        ask(client, "a", "/undo", "suspects")
    assert not [*run.glob("corrected*"), *run.glob("reviewed*")]


def _split_folders(root):
    for split, count in (("train", 15), ("val", 3), ("test", 3)):
        write_domain(root / "data" / split, count=count)
    picture("rings", "train", seed=99).save(root / "data/train/down/misfiled.png")
    target = [write_domain(root / "night"), write_domain(root / "dusk", ["slant", "down"])]
    return {"sources": root / "data", "target": target, "max_error": 0.1}


def _tables_with_other_columns(root):
    picture("rings", seed=99).save(write_domain(root / "day", count=20) / "down/misfiled.png")
    for name in ("day", "dusk", "night"):
        images = sorted(write_domain(root / name, count=4).glob("*/*.png"))
        rows = [(own, own.parent.name, f"{name}{n % 10}") for n, own in enumerate(images)]
        rows[0] = (rows[0][0], "" if name == "day" else rows[0][1], rows[0][2])
        with open(root / f"{name}.csv", "w", newline="") as file:
            csv.writer(file).writerows([("photo", "verdict", "batch"), *rows])
    tables = {"sources": root / "day.csv", "test": root / "dusk.csv", "target": root / "night.csv"}
    return tables | {"image_column": "photo", "label_column": "verdict", "group": "batch"}


@pytest.mark.parametrize("write", [_split_folders, _tables_with_other_columns])
def test_finish_on_suspects_gives_the_same_run_with_the_corrections(tmp_path, write, start, cli):
    options = {"method": "lda", "seed": 3, "settings": {"data.near_copies": False}}
    run = quick_train(out=tmp_path / "run", **options, **write(tmp_path)).path
    client = start(run)
    assert label(client, ["rings"], queue="suspects")[0]["file"] == "misfiled.png"
    words = shlex.split(ask(client, "a", "/finish", "suspects").json()["command"])
    assert cli(*words[1:]).status == 0

    old, new = (read_dataset(own / "images.json") for own in (run, tmp_path / "run-2"))
    assert old.validation and old.test and old.target and old.sites == new.sites
    for use in ("train", "validation", "test", "target", "unlabeled"):
        assert set(getattr(new, use)) == {
            own._replace(label="rings") if own.path.endswith("misfiled.png") else own
            for own in getattr(old, use)
        }, use
    old, new = (
        tomllib.loads((own / "config.toml").read_text()) for own in (run, run.parent / "run-2")
    )
    assert old | {"data": None} == new | {"data": None}


def test_a_killed_server_has_lost_no_label(run):
    words = [sys.executable, "-m", "afield", "label", run, "--no-browser"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            address, token = server.stdout.readline().strip().split("/?token=")
            with httpx.Client(
                base_url=address, params={"token": token}, trust_env=False, timeout=600
            ) as client:
                offers = label(client, itertools.repeat("down", 5))
        finally:
            server.kill()
    assert list(saved(run)) == [offer["file"] for offer in offers]
