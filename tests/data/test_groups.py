"""Validation must not be flattered by a patient, a burst or a copy on both sides."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import afield
from afield._dataset.roles import DataConfig, Roles, read_roles
from afield._dataset.splits import make_dataset
from afield._readers.moved import load_dataset
from afield._readers.records import Record
from support import quick_train


def blotches(seed, side=16):
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC))


def write_patients(folder, noise):
    """A label says nothing but who the patient is, so 50% is the truth."""
    rows = ["patientid,path,label"]
    for patient, shot in np.ndindex(60, 4):
        grain = np.random.default_rng([patient, shot]).normal(0, noise, (16, 16, 1))
        pixels = (blotches(patient) + grain).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{patient}_{shot}.png")
        rows.append(f"{patient},{patient}_{shot}.png,{'ab'[patient % 2]}")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder / "labels.csv"


def patients_of(run):
    dataset = load_dataset(run.path / "images.json")
    return [
        {item.path.rpartition("/")[2].partition("_")[0] for item in items}
        for items in (dataset.train, dataset.validation)
    ]


def test_a_patient_column_makes_validation_honest_unasked(tmp_path, cli):
    table, options = write_patients(tmp_path, 25), {"method": "probe"}
    options["settings"] = {"data.validation": 0.4}
    plain = quick_train(table, tmp_path / "a", group="none", **options)
    assert not any("group" in note for note in plain.metrics["notes"])
    grouped = quick_train(table, tmp_path / "b", **options)
    assert "grouped by 'patientid' (60 groups)" in grouped.metrics["notes"][0]
    assert grouped.metrics["notes"][0] in cli("check", table).out
    assert "--group none" in afield.report(grouped).read_text("utf-8")
    assert set.isdisjoint(*patients_of(grouped))
    assert grouped.metrics["accuracy"] < 0.68 < plain.metrics["accuracy"]
    widths = [
        run.metrics["interval"]["high"] - run.metrics["interval"]["low"] for run in (plain, grouped)
    ]
    assert widths[1] > 1.3 * widths[0]
    assert json.loads(cli("check", table, "--json").out)["groups"] == 60
    with pytest.raises(afield.UserError, match="Did you mean 'patientid'"):
        quick_train(table, tmp_path / "c", group="patient")


def read_with(write, columns, cells, **settings):
    """24 images in two classes, where `cells` gives the rest of each row from its number."""
    write(*(f"{n}.png" for n in range(24)))
    rows = [f"{n}.png,{'ab'[n // 12]},{cells(n)}" for n in range(24)]
    Path("t.csv").write_text("\n".join([f"path,label,{columns}", *rows]))
    roles = read_roles(DataConfig(sources=["t.csv"], **settings))
    return len({record.group for record in roles.sources} - {None}), " ".join(roles.notes)


@pytest.mark.parametrize(
    "column",
    ["Patient ID", "patient", "lesion_id", "lesion", "video", "video_name", "StudyInstanceUID"],
)
def test_an_id_column_groups_by_default(write, column):
    groups, notes = read_with(write, column, lambda n: f"x{n // 3}")
    assert groups == 8 and f"grouped by '{column}'" in notes
    assert read_with(write, column, lambda n: f"x{n // 3}", group="none") == (0, "")


@pytest.mark.parametrize(
    ("column", "cells", "note"),
    [
        ("location", lambda n: n % 6, "--group location"),
        ("group", lambda n: n % 6, "--group group"),
        ("visit", lambda n: n % 6, "--group visit"),
        ("lesion", lambda n: "uvwxyz"[n % 6], "--group lesion"),
        ("case", lambda n: ("case", "control")[n % 2], ""),
        ("subject_id", lambda n: n // 12, ""),
        ("patient_id", lambda n: n, ""),
        ("patient_id", lambda n: n // 6, "too few groups"),
    ],
)
def test_a_column_that_only_looks_like_one_does_not(write, column, cells, note):
    groups, notes = read_with(write, column, cells)
    assert groups == 0 and (note in notes if note else not notes)


def test_the_widest_id_that_can_be_split_is_taken(write):
    assert read_with(write, "lesion_id,patient_id", lambda n: f"{n // 2},{n // 4}")[0] == 6
    assert read_with(write, "lesion_id,patient_id", lambda n: f"{n // 2},{n // 8}")[0] == 12
    assert read_with(write, "patient_id", lambda n: n // 2 if n % 12 < 8 else "unknown")[0] == 8


def test_a_run_resumes_as_it_was_split(tmp_path):
    """As one does that was begun when no column was a group unasked."""
    run = quick_train(write_patients(tmp_path, 25), tmp_path / "run", group="none")
    config, split = run.path / "config.toml", (run.path / "images.json").read_bytes()
    before, accuracy = config.read_text(), run.metrics["accuracy"]
    config.write_text(before.replace('group = "none"\n', ""))
    assert config.read_text() != before
    (run.path / "metrics.json").unlink()
    assert afield.resume(run).metrics["accuracy"] == accuracy
    assert (run.path / "images.json").read_bytes() == split
    assert not set.isdisjoint(*patients_of(run))


def test_near_copies_stay_on_one_side_with_no_option(tmp_path, cli):
    table = write_patients(tmp_path, 1)
    run = quick_train(table, tmp_path / "run", method="lda", group="none")
    assert set.isdisjoint(*patients_of(run)) and all(patients_of(run))
    assert any("240 source images are near copies" in note for note in run.metrics["notes"])
    assert len(json.loads(cli("check", table, "--json").out)["near_copies"]) == 60


def test_a_users_own_validation_is_used_and_its_near_copies_are_named(tmp_path, domains):
    for n in range(12):
        (folder := tmp_path / "train" / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(blotches(n, 96)).save(folder / f"{n}.png")
    (tmp_path / "held/a").mkdir(parents=True)
    Image.fromarray(blotches(0, 96)).resize((70, 70)).save(tmp_path / "held/a/again.jpg")
    Image.fromarray(blotches(99, 96)).save(tmp_path / "held/a/new.png")
    run = quick_train(tmp_path / "train", tmp_path / "run", validation=tmp_path / "held")
    dataset = load_dataset(run.path / "images.json")
    assert (len(dataset.train), len(dataset.validation), dataset.domains) == (12, 2, ["train"])
    assert any("1 of the 2 validation images are near copies" in n for n in dataset.notes)
    with pytest.raises(afield.UserError, match="one role"):
        quick_train(domains, tmp_path / "b", validation=domains / "day", test=domains / "day")


def test_subfolders_can_be_the_groups(tmp_path):
    write_patients(tmp_path, 25)
    for file in list(tmp_path.glob("*.png")):
        patient = int(file.name.partition("_")[0])
        (folder := tmp_path / "set" / "ab"[patient % 2] / f"p{patient}").mkdir(
            parents=True, exist_ok=True
        )
        shutil.move(file, folder)
    run = quick_train(tmp_path / "set", tmp_path / "run", group="folder", layout="classes")
    assert set.isdisjoint(*patients_of(run)) and all(patients_of(run))


ROWS = st.tuples(
    st.sampled_from("ab"), st.sampled_from("xy"), st.integers(0, 9), st.integers(0, 50)
)


@given(st.lists(ROWS, max_size=60), st.integers(0, 5))
def test_no_group_and_no_copy_straddles_the_split(rows, seed):
    rows = [("a", "x", 0, 0), ("b", "x", 0, 1), *rows]
    records = [
        Record(f"{n}", r[0], r[1], None, f"{r[2]}" if r[2] else None) for n, r in enumerate(rows)
    ]
    digests = {f"{n}": f"{row[3]:032}" for n, row in enumerate(rows)}
    roles = Roles(records, [], [], [], {}, [])
    data = make_dataset(roles, digests, {}, DataConfig(validation=0.3), seed)
    train, held = ([rows[int(i.path.rpartition("/")[2])] for i in own] for own in data[2:4])
    assert len(train) + len(held) == len(rows) and {row[0] for row in train} == {"a", "b"}
    assert {row[2] for row in train} & {row[2] for row in held} <= {0}
    assert {row[3] for row in train}.isdisjoint(row[3] for row in held)


@pytest.mark.parametrize("options", [{}, {"layout": "classes"}, {"group": "donor_id"}])
@pytest.mark.parametrize("labels", ["in folders", "in another table"])
def test_a_table_with_no_labels_gives_its_groups(write, labels, options):
    paths = [f"{'ab'[n // 12]}/{n}.png" for n in range(24)]
    write(*(f"d/{path}" for path in paths))
    rows = [f"{path},p{n // 2}" for n, path in enumerate(paths)]
    Path("d/donors.csv").write_text("\n".join(["path,donor_id", *rows]))
    if labels == "in another table":
        Path("d/labels.csv").write_text("\n".join(["path,label", *(f"{p},{p[0]}" for p in paths)]))
    roles = read_roles(DataConfig(sources=["d"], **options))
    assert all(r.group == f"p{int(Path(r.path).stem) // 2}" for r in roles.sources)
    assert len(roles.sources) == 24 and all("grouped by" in note for note in roles.notes)
