"""The labelling page in Chromium and in Firefox, wide and at a phone's width."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

import afield
import browsers
import shades
from afield._apps.serve.app import service
from afield._store.card import load_card
from afield._store.label_files import write_labels
from labelling import app_of, make_run, saved
from support import CLASSES

HOSTILE = "<img src=x onerror=alert(1)>"
WIDE, PORTRAIT, LANDSCAPE = (1280, 720), (360, 680), (740, 340)


@pytest.fixture(scope="module")
def _made(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("page"))


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def _browser(request):
    if not all(browsers.programs_of(request.param)):
        pytest.skip(f"needs {request.param} and its driver")
    with browsers.start(request.param) as driver:
        yield browsers.Page(driver)


@pytest.fixture
def run(_made, tmp_path):
    return shutil.copytree(_made[0], tmp_path / "run")


@pytest.fixture
def server(_made, run, client_of, monkeypatch):
    """Its app can be replaced, as by a restart on the same port."""

    async def app(scope, receive, send):
        await server.app(scope, receive, send)

    monkeypatch.setenv("AFIELD_CACHE", str(_made[0].parent / "cache"))
    server = SimpleNamespace(app=app_of(run), client=client_of(app, params={"token": "secret"}))
    return server


@pytest.fixture(params=[WIDE, PORTRAIT], ids=["wide", "phone"])
def page(request, _browser, server):
    _browser.open(f"{server.client.base_url}/?token=secret")
    _browser.resize(*request.param)
    return _browser


@pytest.fixture
def label(page, _made):
    def by_keyboard(count):
        given = {}
        for _ in range(count):
            name = page.text("#file")
            given[name] = _made[1][name]
            page.press(str(CLASSES.index(given[name]) + 1))
        return given

    return by_keyboard


@pytest.fixture
def by_hand(run, _made, page):
    """Writes labels by file name, and reloads."""

    def write(labels):
        site = _made[0].parent / "site"
        write_labels(run / "labels.csv", [(str(site / name), own) for name, own in labels.items()])
        page.open()

    return write


def test_labels_are_given_changed_and_taken_back_on_the_way_to_a_model(page, run, label, _made):
    given = label(4)
    first, *_, last = given
    assert saved(run) == given and f"Saved {given[last]} for {last}" in page.text("#saved")
    page.press(Keys.LEFT)
    assert page.text("#file") == last and last not in saved(run)
    assert page.text("#saved") == f"Took back {given[last]} for {last}"
    page.press("y", holding=Keys.CONTROL)
    assert saved(run) == given

    other = next(name for name in CLASSES if name != given[first])
    page.press(".", Keys.RIGHT, Keys.RIGHT, Keys.RIGHT, Keys.ENTER)
    assert page.text("#file") == first
    page.press(str(CLASSES.index(other) + 1))
    assert saved(run) == given | {first: other} and page.texts(".tile")[0] == f"{other} {first}"
    page.click("#undo")
    page.press(Keys.ESCAPE)
    while "random" not in page.text("#hint"):
        given |= label(1)
    skipped = page.text("#file")
    page.press(Keys.RIGHT)
    assert page.text("#skipped") == "1 skipped"
    page.click("#skipped")
    page.click(".tile")
    assert page.text("#file") == skipped
    given |= label(1)
    assert saved(run) == given and not page.text("#skipped")

    page.click("#finish")
    page.until("document.body.ariaBusy === 'false'")
    assert page.text("#finished-title") == "The model is ready"
    assert saved(adapted := run.parent / page.text("#outcome-path")) == given
    assert afield.load(adapted).classes == list(CLASSES)


def test_rough_proportions_are_checked_saved_and_enough_to_finish(page, run):
    def enter(*shares):
        for place, share in enumerate(shares, 1):
            (field := page.find(f"#shares label:nth-child({place}) input")).clear()
            field.send_keys(share)
        page.click("#save-priors")

    page.click("#set-priors")
    enter("80", "70")
    page.until("$('shares-problem').textContent")
    assert "add up to 150%" in page.text("#shares-problem")
    enter("", "2,5")
    page.until("document.body.ariaBusy === 'false'")
    page.open()
    assert page.text("#priors-text") == "Expecting down 2.5%."
    page.click("#finish")
    page.until("document.body.ariaBusy === 'false'")
    assert load_card(run.parent / page.text("#outcome-path")).priors == {"down": 0.025}


def test_a_double_click_gives_one_label_and_a_second_tab_is_asked(page, run, server):
    # However quick the server is: the page is at rest before the second click.
    page.actions().click(page.find(".class")).perform()
    page.settle()
    second = "arguments[0].dispatchEvent(new MouseEvent('click', { bubbles: true, detail: 2 }))"
    page.run(second, page.find(".class"))
    page.settle()
    assert list(saved(run).values()) == ["across"]

    def digest_shown():
        return page.run("return new URL($('image').src).pathname.split('/').at(-1)")

    for button, kept in (("theirs", "down"), ("mine", "rings")):
        name, elsewhere = page.text("#file"), {"image": digest_shown()}
        server.client.post(
            "/queues/target/answer", params={"tab": "b"}, json=elsewhere | {"label": "down"}
        )
        page.press("3")
        assert f"{name} was labelled down" in page.text("#question")
        page.click(f"#question [value={button}]")
        assert saved(run)[name] == kept and page.text("#file") != name


def test_a_large_photo_zooms_to_its_own_pixels_and_pans(page, by_hand):
    by_hand({"large.jpg": "rings"})
    page.press(".", Keys.ENTER)
    assert page.text("#where").replace(" ", "").endswith("site/large.jpg")
    fitted, frame = page.box("#image"), page.box("#frame")
    assert fitted["width"] <= frame["width"] + 1 and fitted["height"] <= frame["height"] + 1
    page.press(Keys.SPACE)
    page.until("$('image').naturalWidth === 3000 && $('zoom-full').textContent === '100%'")
    full = page.box("#image")
    assert full["width"] == pytest.approx(3000, abs=1)
    page.press(Keys.RIGHT, holding=Keys.SHIFT)
    page.actions().drag_and_drop_by_offset(page.find("#frame"), 30, 20).perform()
    moved = page.box("#image")
    assert (moved["x"] - full["x"], moved["y"] - full["y"]) == pytest.approx((-50, 20), abs=1)

    page.press(Keys.ESCAPE, Keys.UP)
    assert page.box("#image")["width"] == pytest.approx(1.5 * fitted["width"], abs=1)
    page.actions().scroll_from_origin(
        ScrollOrigin.from_element(page.find("#frame")), 0, -120
    ).perform()
    page.until(f"$('image').width > {1.6 * fitted['width']}")
    page.press(Keys.ESCAPE)
    page.run(
        """const { x, y } = $("frame").getBoundingClientRect();
        const touch = (type, pointerId, across) => $("frame").dispatchEvent(new PointerEvent(
          type, { pointerId, bubbles: true, clientX: x + across, clientY: y + 50 }));
        touch("pointerdown", 7, 100), touch("pointerdown", 8, 150), touch("pointermove", 8, 250);"""
    )
    assert page.box("#image")["width"] == pytest.approx(3 * fitted["width"], abs=1)


def test_a_class_is_added_only_on_purpose_and_can_be_renamed(page, run):
    for typed in ("zebra", "acrs"):
        page.press("/", typed, Keys.ENTER)
        assert "is not a class yet" in page.text("#question")
        page.press(Keys.ENTER)
        page.press(Keys.ESCAPE)
    assert list(saved(run).values()) == ["across"]
    page.press("+", HOSTILE, Keys.ENTER)
    assert page.texts(".name") == [*CLASSES, HOSTILE] and HOSTILE in page.text("#saved")
    page.press(".", "4")
    page.click("#edit-class")
    page.press("dent", Keys.ENTER, Keys.ESCAPE, "4")
    assert list(saved(run).values()) == ["across", "dent", "dent"]
    page.press(".", "4")
    page.click("#edit-class")
    page.click("#remove")
    assert list(saved(run).values()) == ["across"] and page.texts(".name") == list(CLASSES)


def test_the_grid_confirms_the_ticked_images_that_are_in_view(page, run, _made):
    def shown():
        return page.run("return [...$('tiles').children].map((tile) => tile.ariaLabel)")

    page.press(",", "3")
    first, *rest = shown()
    assert len(rest) > 4 and page.box(".tile:last-child")["bottom"] <= page.box("#many")["bottom"]
    page.press(Keys.SPACE)
    assert page.text("#confirm").startswith(f"Confirm {len(rest)}")
    page.press(Keys.ENTER)
    assert saved(run) == dict.fromkeys(rest, "rings") == {name: _made[1][name] for name in rest}
    assert not {first, *rest} & set(shown())
    page.press(Keys.BACKSPACE)
    assert not saved(run) and f"rings for {len(rest)} images" in page.text("#saved")


def test_a_suspect_label_is_kept_and_an_old_tab_says_what_to_do(page, run, server):
    page.click("#queue-suspects")
    page.open()
    assert page.text("#file") == "misfiled.png" and page.text("#keep").startswith("Keep down")
    page.press(Keys.ENTER)
    assert saved(run, "reviewed-labels.csv") == {"misfiled.png": "down"}
    page.press(Keys.LEFT)
    page.click("#accept")
    assert saved(run, "reviewed-labels.csv") == {"misfiled.png": "rings"}

    server.app = app_of(run, "another")
    page.press(Keys.LEFT)
    assert "started again. Open the new address" in page.text("#gone")
    page.open()
    assert "prints a new address" in page.text("body")


def test_progress_and_every_class_fit_each_way_up(page, by_hand):
    def add_classes(count):
        by_hand({f"{n:03}.png": f"kind {n}" for n in range(count)})

    def is_in_view(selector, within="body"):
        own, outer = page.box(selector), page.box(within)
        return own["height"] and all(own[edge] <= outer[edge] + 1 for edge in ("bottom", "right"))

    add_classes(6)
    is_phone = page.box("body")["width"] == PORTRAIT[0]
    measured = [
        {"accuracy": 0.9, "low": 0.6 + n / 100, "high": 0.98, "images": n} for n in (10, 20)
    ]
    wishes = [
        {"wish": "at most 5% error", "met": False, "labels": 20, "more": 60, "review": 0.25},
        {"wish": f"95% of {HOSTILE}", "met": True, "labels": 20, "more": None, "review": None},
        {"wish": "99% of down", "met": False, "labels": 1, "more": None, "review": None},
    ]
    progress = {"learning": False, "problem": None, "measured": measured, "skipped": 3}
    progress["worst"] = {"class": "down", "recall": 0.7, "low": 0.4, "high": 0.9}
    for size in (LANDSCAPE, PORTRAIT) if is_phone else (WIDE,):
        page.resize(*size)
        assert is_in_view(".class:nth-child(9)", "#classes") and not page.text("#below")
        assert page.box("#frame")["height"] > 200
        assert all(map(is_in_view, ("#finish", "#mode-list", "#skip", "#undo", "#measure")))
    page.until("!$('measure').classList.contains('learning')")
    page.run("showProgress(arguments[0])", progress | {"guarantee": wishes})
    assert "90% right between 80% and 98% 3 skipped" in page.text("#measure")
    assert page.text("#worst") == "Weakest class down: 70% found, between 40% and 90%"
    assert page.run("return [...$('guarantee').children].map((own) => own.textContent)") == [
        "at most 5% error is not guaranteed yet: 20 random labels, and about 60 more at the least."
        " It sends 25% of the images to review.",
        f"95% of {HOSTILE} is guaranteed, from 20 random labels.",
        "99% of down is not guaranteed yet: 1 random label.",
    ]
    assert page.run("return [...document.querySelectorAll('progress')].map((p) => p.value)") == [
        0.25,
        1,
    ]
    assert is_in_view("#guarantee")

    add_classes(30)
    assert page.text("#below").endswith("more ↓")
    page.run("$('classes').scrollTop = 1e5")
    page.until("$('below').hidden")


@pytest.mark.parametrize("task", ["multilabel", "regression"])
def test_tags_and_numbers_are_given_by_keyboard(task, _browser, client_of, tmp_path):
    run, truths, _ = shades.trained(tmp_path, task)
    truths = {Path(path).name: label.removesuffix(".0") for path, label in truths.items()}
    page, given = _browser, {}
    page.open(f"{client_of(app_of(run.path)).base_url}/?token=secret")
    page.resize(*PORTRAIT)
    for _ in range(4):
        name = page.text("#file")
        given[name] = truths[name]
        keys = [given[name].replace(".", ",")]
        if task == "multilabel":
            wrong = {*page.texts(".class[aria-pressed=true] .name")} ^ {*given[name].split(";")}
            keys = [str(n) for n, tag in enumerate(shades.TAGS, 1) if tag in wrong]
        page.press(*keys, Keys.ENTER)
    assert saved(run.path) == given
    assert not page.texts("#new-class, #mode-grid")
    page.press(Keys.ARROW_LEFT)
    assert (page.text("#file"), len(saved(run.path))) == (name, 3)
    if task == "regression":
        page.press("1-2", Keys.ENTER)
        assert "not one number" in page.text("#alert") and len(saved(run.path)) == 3


def test_the_services_page_answers_for_an_image(_made, _browser, client_of):
    client = client_of(service(afield.load(_made[0]), None, on_loopback=True))
    _browser.open(str(client.base_url))
    _browser.find("#files").send_keys(str(_made[0].parent / "site/002.png"))
    _browser.until("document.querySelector('article h2')")
    assert _browser.text("article h2").startswith("rings") and "model" in _browser.text("h1")
