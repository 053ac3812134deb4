"""Images and tables that are in memory."""

import os
import shutil

import numpy as np
import pandas
import pytest

import afield
from support import CLASSES, picture, quick_train

LABELS = [CLASSES[n % 3] for n in range(36)]
PICTURES = [picture(label, seed=n) for n, label in enumerate(LABELS)]
STACK = np.stack(PICTURES)


@pytest.fixture
def frame(domains, monkeypatch):
    monkeypatch.chdir(domains)
    files = sorted(path.relative_to(domains) for path in domains.glob("day/*/*.png"))
    return pandas.DataFrame({"file": files, "label": [path.parent.name for path in files]})


@pytest.mark.parametrize(
    "data",
    [
        (STACK, np.array(LABELS)),
        (STACK / 255, pandas.Series(LABELS)),
        (STACK[..., 0], LABELS),
        (PICTURES, LABELS),
        list(zip(PICTURES, LABELS, strict=True)),
        pandas.DataFrame({"image": pandas.Series(PICTURES, dtype=object), "label": LABELS}),
    ],
    ids=["uint8", "float", "grey", "PIL", "pairs", "DataFrame"],
)
def test_images_in_memory_train_and_score(data, tmp_path):
    # A turn makes `across` look like `down`, and each form of an image draws other augmentations.
    run = quick_train(data, tmp_path / "run", method="lda", settings={"lda.views": 0})
    scores = afield.load(run).evaluate(data)
    assert (scores["images"], scores["accuracy"], list(scores["recall"])) == (36, 1, list(CLASSES))


def test_a_dataframe_serves_every_function(frame, tmp_path):
    run = quick_train(frame, tmp_path / "run", method="lda", target=STACK)
    model = afield.load(run)
    answers = pandas.DataFrame(model.predict(frame[::-1]))
    assert list(answers.label) == list(frame.label[::-1])
    assert list(answers.path) == [os.path.abspath(path) for path in frame.file[::-1]]
    assert model.evaluate(frame)["accuracy"] == 1
    batches = afield.watch(run, [frame, 255 - STACK])["batches"]
    assert [(own["path"], own["status"]) for own in batches] == [
        ("batch-1", "same"),
        ("batch-2", "shifted"),
    ]
    adapted = afield.adapt(run, labels=(STACK[:6], LABELS[:6]), out=tmp_path / "adapted")
    assert adapted.metrics["adapted"]["labels"] == 6


def test_a_missing_label_means_none_and_numbers_stay_whole(frame, tmp_path):
    frame["label"] = [np.nan, *(CLASSES.index(label) for label in frame.label[1:])]
    assert afield.load(quick_train(frame, tmp_path / "run")).classes == ["0", "1", "2"]


def test_such_a_run_moves_resumes_and_reports(tmp_path):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("afield._heads.lda.Lda.fit", lambda *_: 1 / 0)
        quick_train((STACK, [f"<{label}>" for label in LABELS]), tmp_path / "run", method="lda")
    run = afield.resume(shutil.move(tmp_path / "run", tmp_path / "elsewhere"))
    assert "is gone" not in afield.report(run).read_text("utf-8")
    assert "validation" in run._repr_html_() and "<across>" not in run._repr_html_()


def test_paths_may_come_from_any_iterable(domains, tmp_path):
    run = quick_train(domains.glob("d*"), tmp_path / "run", test={domains / "night"})
    assert run.metrics["validation"]["domains"].keys() == {"day", "dusk"}


def test_an_array_is_one_image_or_a_stack(trained):
    model = afield.load(trained)
    expected = [row.label for row in model.predict(PICTURES)]
    assert [row.label for row in model.predict(STACK)] == expected
    assert [row.label for row in model.predict([STACK[0], PICTURES[1]])] == expected[:2]
    assert [row.label for row in model.predict(STACK[2])] == [expected[2]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((STACK, LABELS[:5]), "36 images and 5 labels"),
        (STACK[0].transpose(2, 0, 1), "colours first"),
        (STACK, "^The source data that you passed has no labels"),
        ((STACK, np.arange(36) ** 2), "^The labels in the source data that you passed are meas"),
        (7, "not int"),
        (pandas.DataFrame({"path": []}), "no rows"),
    ],
)
def test_what_cannot_be_read_gets_a_message(data, message, tmp_path):
    with pytest.raises(afield.UserError, match=message):
        quick_train(data, tmp_path / "run")
