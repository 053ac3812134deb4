import os
import sys
from pathlib import Path

import pytest

from afield import UserError
from afield._readers.reading import join_split_files, read_path, separate_domains, unify_classes


def cells(path="d", **options):
    return {(r.domain, r.label, r.split) for r in read_path(path, **options).records}


def labelled(*domains, split=None):
    return {(domain, label, split) for domain in domains for label in "ab"}


def test_class_folders_are_one_domain(write, read):
    write("d/b/1.png", "d/a/2.png", "d/a/1.png")
    assert read("d") == [("d/a/1.png", "a", "d"), ("d/a/2.png", "a", "d"), ("d/b/1.png", "b", "d")]


def test_a_flat_folder_and_one_image_have_no_labels(write, read):
    write("d/1.png", "d/2.png")
    assert read("d") == [("d/1.png", None, "d"), ("d/2.png", None, "d")]
    assert read("d/2.png") == [("d/2.png", None, "2")]


def test_domains_may_hold_different_classes(write):
    held = {"x": "abc", "y": "bc", "z": "bcd"}
    write(*(f"d/{domain}/{label}/1.png" for domain in held for label in held[domain]))
    assert cells() == {(domain, label, None) for domain in held for label in held[domain]}


SPELLINGS = [
    ("Dog", "dog"),
    ("back_pack", "Back Pack"),
    ("t-shirt", "T_Shirt"),
    ("caf\u00e9", "cafe\u0301"),
    ("1", "\uff11"),
    ("good", "good."),
    ("OK", "\uff2f\uff2b"),
]


@pytest.mark.parametrize(
    "names", [("A", "A+", "A-"), ("m2", "m\u00b2"), ("1.5", "15", "v1", "v1.")]
)
def test_a_sign_or_a_digit_keeps_classes_apart(write, names):
    write(*(f"d/{name}/1.png" for name in names))
    reading = read_path("d")
    assert unify_classes([reading]) == []
    assert {record.label for record in reading.records} == set(names)


def test_two_spellings_that_a_model_keeps_apart_stay_apart(write):
    write("d/good/1.png", "d/good,/1.png", "d/bad,/1.png")
    unify_classes([reading := read_path("d")], known=["good", "good,", "bad"])
    assert {record.label for record in reading.records} == {"good", "good,", "bad"}


@pytest.mark.parametrize(("first", "second"), SPELLINGS)
def test_spellings_across_domains_are_one_class_with_a_note(write, first, second):
    write(f"d/x/{first}/1.png", "d/x/a/1.png", f"d/y/{second}/1.png", "d/y/a/1.png")
    reading = read_path("d")
    (note,) = unify_classes([reading])
    assert {record.label for record in reading.records} == {first, "a"}
    assert f"and '{first}' are read as one class" in note


def test_a_class_is_saved_with_composed_accents(write):
    write("d/cafe\u0301/1.png")
    reading = read_path("d")
    assert unify_classes([reading]) == []
    assert reading.records[0].label == "caf\u00e9"


@pytest.mark.parametrize(("first", "second"), SPELLINGS)
def test_two_spellings_inside_a_domain_get_a_message(write, first, second):
    write(f"d/{first}/1.png", f"d/{second}/2.png")
    if len(os.listdir("d")) == 1:
        pytest.skip("this file system takes the two names for one")
    with pytest.raises(UserError, match=r"the domain 'd' has both .* Merge them"):
        unify_classes([read_path("d")])


def test_signs_keep_classes_apart(write):
    write("d/-1/1.png", "d/1/1.png", "d/B+/1.png", "d/B-/1.png")
    reading = read_path("d")
    assert unify_classes([reading]) == []
    assert len({record.label for record in reading.records}) == 4


def test_clutter_is_ignored(write, read):
    write("d/a/1.png", "d/b/1.png")
    clean = read("d")
    write("d/.DS_Store", "d/a/Thumbs.db", "d/__MACOSX/a/1.png", "d/a/._1.png", "d/README.md")
    write("d/.ipynb_checkpoints/1.png", "d/b/.ipynb_checkpoints/1.png", "d/a/@eaDir/1.png")
    write("d/runs/first/model.json", "d/runs/first/model.safetensors", "d/runs/first/dsn.png")
    Path("d/empty").mkdir()
    assert read("d") == clean
    assert read_path("d").notes == []


@pytest.mark.parametrize(
    ("pattern", "domains"),
    [
        ("d/{domain}/images/{label}/1.png", "xy"),
        ("d/archive/{domain}/{label}/1.png", "xy"),
        ("d/{domain}/{domain}/{label}/1.png", "xy"),
        ("d/{domain}/{label}/{label}{domain}/deep/1.png", "xy"),
        ("d/images/{label}/1.png", "d"),
        ("d/{label}/images/1.png", "d"),
        ("d/x/{label}/1.png", "x"),
    ],
)
def test_wrappers_and_subfolders_are_understood(write, pattern, domains):
    write(*(pattern.format(domain=domain, label=label) for domain in "xy" for label in "ab"))
    assert cells() == labelled(*domains)


def test_subfolders_inside_some_classes(write):
    write("d/a/1.png", "d/a/2.png", "d/a/more/3.png", "d/b/may/1.png", "d/b/june/1.png")
    assert cells() == labelled("d")


@pytest.mark.parametrize(
    ("pattern", "domains"),
    [
        ("d/{split}/{label}/1.png", "d"),
        ("d/{label}/{split}/1.png", "d"),
        ("d/{split}/{domain}/{label}/1.png", "xy"),
        ("d/{domain}/{split}/{label}/1.png", "xy"),
    ],
)
def test_splits_are_neither_domains_nor_classes(write, pattern, domains):
    splits = {"Train": "train", "val": "validation", "test": "test"}
    write(*(pattern.format(domain=d, label=c, split=s) for d in "xy" for c in "ab" for s in splits))
    assert cells() == set().union(*(labelled(*domains, split=s) for s in splits.values()))


def test_a_folder_beside_the_splits_is_left_out_with_a_note(write):
    write(*(f"d/{d}/{s}/{c}/1.png" for d in "xy" for s in ("train", "test", "full") for c in "ab"))
    assert cells() == labelled(*"xy", split="train") | labelled(*"xy", split="test")
    assert "left out: full" in read_path("d").notes[0]


def test_flat_splits_are_not_two_classes(write):
    write("d/train/1.png", "d/test/1.png")
    assert cells() == {("d", None, "train"), ("d", None, "test")}


def test_a_class_may_be_named_train(write):
    write("d/train/1.png", "d/bus/1.png")
    assert cells() == {("d", "train", None), ("d", "bus", None)}


def test_the_training_split_settles_a_thin_one(write):
    write("d/train/a/1.png", "d/train/b/1.png", "d/test/a/may/1.png", "d/test/a/june/1.png")
    assert cells() == labelled("d", split="train") | {("d", "a", "test")}


def test_two_readings_are_both_shown_and_either_can_be_chosen(write):
    write("d/a/p/1.png", "d/a/q/1.png", "d/b/r/1.png", "d/b/s/1.png")
    both = r"\(a, b\) are classes.*--layout classes.*\(p, q, r, s\).*--layout domains"
    with pytest.raises(UserError, match=both):
        read_path("d")
    assert cells(layout="classes") == cells(classes=["A"]) == labelled("d")
    as_domains = {("a", "p", None), ("a", "q", None), ("b", "r", None), ("b", "s", None)}
    assert cells(layout="domains") == cells(classes=["r"]) == as_domains
    assert len(read_path("d", labels=False).records) == 4


def test_a_level_that_may_hold_the_classes_is_pointed_out(write):
    write(*(f"d/{d}/{year}/{c}/1.png" for d in "xy" for year in (2023, 2024) for c in "ab"))
    assert "has the subfolders a, b" in read_path("d").notes[0]


def test_images_outside_class_folders_have_no_label(write):
    write("d/a/1.png", "d/b/1.png", "d/cover.png")
    assert cells() == labelled("d") | {("d", None, None)}
    assert "cover.png" in read_path("d").notes[0]


def test_links_are_followed_and_loops_end(write, read):
    write("d/a/1.png", "elsewhere/1.png")
    Path("d/b").symlink_to("../elsewhere")
    Path("d/a/2.png").symlink_to("../../elsewhere/1.png")
    Path("d/a/up").symlink_to("..")
    Path("d/a/above").symlink_to("../..")
    Path("d/a/self").symlink_to("self")
    Path("elsewhere/back").symlink_to("../d")
    assert read("d") == [("d/a/1.png", "a", "d"), ("d/a/2.png", "a", "d"), ("d/b/1.png", "b", "d")]


def test_a_link_to_a_disk_that_is_gone_is_named(write):
    write("d/a/1.png", "d/b/1.png")
    Path("d/c").symlink_to("../unplugged")
    assert read_path("d").notes == [f"Links that lead nowhere are left out: {Path('d/c')}."]


def test_any_script_works_in_names(write, read):
    names = sorted(["a [1] (b)", "猫", "قطة", "unknown"])
    write(*(f"my data/{name}/{name}.png" for name in names))
    assert read("my data") == [(f"my data/{name}/{name}.png", name, "my data") for name in names]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_is_spelled_out(write):
    write(os.fsdecode(b"d/caf\xe9/1.png"), "d/a/1.png")
    assert cells() == {("d", "a", None), ("d", "caf\\xe9", None)}


def test_paths_that_end_alike_stay_two_domains(write):
    write("berlin/images/a/1.png", "lagos/images/a/1.png")
    readings = [read_path("berlin/images"), read_path("lagos/images")]
    separate_domains(readings)
    assert [Path(r.records[0].domain).parts[0] for r in readings] == ["berlin", "lagos"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("nowhere", "no file or folder at nowhere"),
        ("d", "d holds no images"),
        ("d/a.zip", "Unpack it"),
        ("d/a.xlsx", "Save it as a CSV"),
        ("d/a.dcm", "afield reads JPEG"),
    ],
)
def test_what_cannot_be_read_names_the_mend(write, path, message):
    write("d/a.zip", "d/a.xlsx", "d/a.dcm")
    with pytest.raises(UserError, match=message):
        read_path(path)


@pytest.mark.parametrize(
    "name", ["no_label", "No Label", "unlabeled", "_unlabeled", "Unlabelled_images", "to-label"]
)
def test_a_folder_of_unlabelled_images_is_no_class(write, name):
    write(*(f"d/{label}/1.png" for label in ("a", "b", name)))
    assert cells() == cells(classes="ab") == labelled("d") | {("d", None, None)}
    assert f"{Path('d', name)} count as unlabelled" in read_path("d").notes[0]
    assert ("d", name, None) in cells(classes=[name]) & cells(layout="classes")


def test_unlabelled_images_keep_their_domain_and_split(write):
    names = ("a", "b", "no_label")
    write(*(f"d/{d}/{s}/{c}/1.png" for d in "xy" for s in ("train", "test") for c in names))
    assert cells() == {(d, c, s) for d in "xy" for s in ("train", "test") for c in ("a", "b", None)}


@pytest.mark.parametrize("other", ["label", "torn_label", "labelled"])
def test_bottles_may_have_no_label(write, other):
    write("d/no_label/1.png", f"d/{other}/2.png")
    assert {label for _, label, _ in cells()} == {"no_label", other}


@pytest.mark.parametrize(
    ("name", "split"),
    [("dev", "validation"), ("eval", "test"), ("Evaluation", "test"), ("test-dev", "test")],
)
def test_hugging_faces_names_are_splits(write, name, split):
    expected = labelled("d", split="train") | labelled("d", split=split)
    write(*(f"d/{folder}/{label}/1.png" for folder in ("train", name) for label in "ab"))
    assert cells() == expected
    for stem in ("train", name):
        write(*(f"t/d/{stem}{label}.png" for label in "ab"))
        Path(f"t/d/{stem}-0.csv").write_text(f"path,label\n{stem}a.png,a\n{stem}b.png,b")
    assert cells("t/d") == expected


@pytest.mark.parametrize("name", ["eval", "Evaluation"])
def test_eval_beside_a_test_split_is_for_validation(write, name):
    meant = {"train": "train", name: "validation", "test": "test"}
    write(*(f"d/{own}/{label}/1.png" for own in meant for label in "ab"))
    write(*(f"by-class/{label}/{own}/1.png" for own in meant for label in "ab"))
    write(*(f"t/{own}.png" for own in meant))
    for own in meant:
        Path(f"t/{own}.csv").write_text(f"path,label\n{own}.png,a")
    Path("all.csv").write_text("path,label,split\n" + "".join(f"t/{s}.png,a,{s}\n" for s in meant))
    named = [read_path(f"t/{own}.csv") for own in meant]
    join_split_files(named)
    for readings in (named, *([read_path(path)] for path in ("d", "by-class", "t", "all.csv"))):
        for record in (record for reading in readings for record in reading.records):
            assert record.split == next(meant[own] for own in meant if own in record.path)


def test_layout_classes_keeps_no_label_beside_one_class(write):
    write("d/no_label/1.png", "d/ok/2.png")
    assert {r.label for r in read_path("d", layout="classes").records} == {"no_label", "ok"}


def test_dev_and_test_may_be_domains(write):
    write(*(f"d/{domain}/{label}/1.png" for domain in ("dev", "test", "prod") for label in "ab"))
    assert cells() == labelled("dev", "test", "prod")


def test_domains_are_found_though_no_class_is_spelt_alike(write):
    write("d/x/OK/1.png", "d/x/NG/1.png", "d/y/\uff2f\uff2b/1.png", "d/y/\uff2e\uff27/1.png")
    assert {record.domain for record in read_path("d").records} == {"x", "y"}


def test_a_known_class_in_full_width_shows_that_folders_are_domains(write):
    write("d/x/\uff2f\uff2b/1.png", "d/y/\uff2e\uff27/1.png")
    reading = read_path("d", classes=["\uff2f\uff2b", "\uff2e\uff27"])
    assert {record.domain for record in reading.records} == {"x", "y"}
