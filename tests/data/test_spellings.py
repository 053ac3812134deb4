"""A class that was typed with a last comma, through the commands that compare names."""

import afield
from afield._apps.label.session import _class_named
from afield._dataset.roles import DataConfig, read_targets
from support import quick_train, write_domain


def test_compare_scores_two_models_alike_whose_spellings_differ(tmp_path):
    runs = []
    for name in ("good", "good,"):
        images = write_domain(tmp_path / str(len(runs)) / "day", classes=("across", "down"))
        (images / "down").rename(images / name)
        runs.append(quick_train(images, tmp_path / f"run {len(runs)}", method="lda").path)
    test = write_domain(tmp_path / "dusk", classes=("across", "down"))
    (test / "down").rename(test / "good")
    found = [own["accuracy"] for own in afield.compare(runs, on=test)["models"]]
    assert found == [afield.load(run).evaluate(test)["accuracy"] for run in runs]
    assert min(found) > 0.5


def test_a_target_keeps_its_labels_for_a_model_that_has_both(tmp_path):
    classes = ["good", "good,", "bad"]
    day = write_domain(tmp_path / "day", count=1)
    for folder, name in zip(sorted(day.iterdir()), classes, strict=True):
        folder.rename(day / name)
    config = DataConfig(target=[str(day)])
    assert {record.label for record in read_targets(config, classes)[0]} == set(classes)


def test_the_page_takes_it_for_the_class():
    assert _class_named("Good.", ["good", "bad"], surely_new=False) == "good"
