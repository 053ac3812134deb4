import shutil
from types import SimpleNamespace

import pytest

import afield
import support
from places import fill_in, shipped, write_site
from support import quick_train


@pytest.fixture(scope="package")
def field(tmp_path_factory):
    """Runs that follow from each other, and their images. Do not change them."""
    root = tmp_path_factory.mktemp("field")
    own = SimpleNamespace(home=write_site(root / "home", "home", 60, by_class=True))
    own.north, own.south = (write_site(root / name, name, 120) for name in ("north", "south"))
    own.rough = write_site(root / "rough", "north", 150, first=2000, hard=0.2)
    with pytest.MonkeyPatch.context() as patch:
        support.skip_reports(patch)
        patch.setenv("AFIELD_CACHE", str(root / "cache"))
        own.first = quick_train(own.home, root / "first", target=own.north, method="lda").path
        labels = fill_in(own.first / "to-label.csv", 60, root / "north.csv")
        own.taught = afield.adapt(own.first, labels=labels, max_error=0.2, out=root / "taught").path
        own.shipped = shipped(own.taught, root / "shipped")
        own.moved = afield.adapt(own.taught, target=own.south, out=root / "moved").path
        labels = fill_in(own.moved / "to-label.csv", 40, root / "south.csv")
        own.both = afield.adapt(own.moved, labels=labels, out=root / "both").path
        own.untaught = quick_train(own.home, root / "untaught", target=own.rough, method="lda").path
    return own


@pytest.fixture(autouse=True)
def _own_cache(field, monkeypatch):
    """One for all these tests, which use the same images."""
    monkeypatch.setenv("AFIELD_CACHE", str(field.first.parent / "cache"))


@pytest.fixture
def copy_of(tmp_path):
    return lambda run: shutil.copytree(run, tmp_path / run.name)


@pytest.fixture
def adapt(tmp_path):
    """Into a new folder."""

    def call(model, **options):
        out = tmp_path / f"adapted-{len([*tmp_path.glob('adapted-*')])}"
        return afield.adapt(model, out=out, **options)

    return call
