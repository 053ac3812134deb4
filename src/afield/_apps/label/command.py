"""`afield label`: opening a run, and serving its page until the person stops."""

import contextlib
import secrets
import threading
import webbrowser
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from afield._apps.label.app import labelling_app
from afield._apps.label.session import Session
from afield._apps.web.server import LOOPBACK, Server, address_of, listen
from afield._console import command, log
from afield._errors import UserError
from afield._files import explaining_write_errors
from afield._pipeline.engines import engine_for
from afield._pipeline.site import Given, load_adaptable_card, open_model, open_sites
from afield._ranks import Ranks
from afield._readers.lineage import lineage_of
from afield._readers.moved import load_dataset
from afield._store.card import load_card
from afield._store.run_folder import IMAGES


def label(run: Path, port: int, device: str, browser: bool, site: str | None = None) -> None:
    card = load_adaptable_card(run, "learn from labels")
    with _only_page_of(run), listen(LOOPBACK, port) as listener:
        session = open_session(run, device, site)
        token = secrets.token_urlsafe(24)
        address = f"{address_of(listener)}/?token={token}"
        app = labelling_app(session, token, card.preprocessing)
        files = " and ".join(str(queue.file.path) for queue in session.queues.values())
        log.info(f"Each label is saved at once, in {files}. Open this address; Ctrl-C stops.")
        if browser:  # in a thread, since some browsers do not return until they are closed
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        Server(app, listener, address).run_until_stopped()


def open_session(run: Path, device: str = "auto", name: str | None = None) -> Session:
    advice = "Give it images to label with: " + command(
        "adapt", run, "--target", "PATH", "--out", "NEW-RUN"
    )
    if not (run / IMAGES).is_file():
        raise UserError(f"{run} is a model without its run. {advice}")
    dataset = load_dataset(run / IMAGES)
    card, site = load_card(run), None
    if dataset.target or name:
        model, features = open_model(run, card, engine_for(card, device), Ranks())
        site = open_sites(run, model, features, Given(site=name))
    session = Session(run, lineage_of(run, dataset), site)
    if not session.queues:
        raise UserError(f"{run} has no target, and doubts none of its source labels. {advice}")
    return session


@contextlib.contextmanager
def _only_page_of(run: Path) -> Iterator[None]:
    """Apart from the run's own lock, so that other commands can use the run meanwhile."""
    with explaining_write_errors(run):
        try:
            held = FileLock(run / ".label.lock", blocking=False).acquire()
        except Timeout:
            raise UserError(
                f"afield label is already running on {run}. Open the address that it printed, or"
                " stop it first."
            ) from None
    with held:
        yield
