"""The page's addresses. Images are named by their digests, so no request names a file."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel

from afield._apps.label import pictures
from afield._apps.label.history import Step
from afield._apps.label.queue import AnsweredElsewhere, Queue
from afield._apps.label.session import NewClass, QueueName, Session
from afield._apps.web.guard import from_this_machine, is_token, refusal
from afield._apps.web.server import new_app
from afield._console import printable
from afield._errors import RunError, UserError
from afield._images.decode import Unreadable
from afield._images.decoding import Decoding
from afield._store.run_folder import REPORT

Tab = Annotated[str, Query(max_length=64)]
Count = Annotated[int, Query(ge=1)]
_FILES = resources.files("afield._apps.label") / "page"
_KINDS = {".css": "text/css", ".js": "text/javascript"}
_PARTS = {own.name: kind for own in _FILES.iterdir() if (kind := _KINDS.get(Path(own.name).suffix))}
_NOTHING_ELSE = "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_OWN_FILES = "script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'"
_INLINE_ONLY = "style-src 'unsafe-inline'; img-src data:"


class Answer(BaseModel):
    image: str
    label: str | None  # None skips the image
    seen: str | None = None  # the label that the tab showed it to have
    surely_new: bool = False


class Confirmation(BaseModel):
    images: list[str]
    label: str


class Move(BaseModel):
    label: str
    to: str | None  # None removes the labels
    surely_new: bool = False


class Priors(BaseModel):
    shares: dict[str, float]


def labelling_app(session: Session, token: str, decoding: Decoding) -> FastAPI:
    def has_token(request: Request) -> Response | None:
        if is_token(request.query_params.get("token", ""), token):
            return None
        if "text/html" in request.headers.get("accept", ""):
            return _html((_FILES / "expired.html").read_text("utf-8"), _INLINE_ONLY, 403)
        return refusal(403, "Open the whole address that afield label printed, with its token.")

    app = new_app("afield label", [from_this_machine, has_token])
    _add_files(app, session, token, decoding)
    _add_actions(app, session)
    _add_questions(app)
    return app


def _add_files(app: FastAPI, session: Session, token: str, decoding: Decoding) -> None:
    @app.get("/")
    def page() -> Response:
        html = (_FILES / "page.html").read_text("utf-8").replace("{token}", token)
        return _html(html.replace("{queue}", next(iter(session.queues))), _OWN_FILES)

    @app.get("/page/{name}")
    def part(name: str) -> Response:
        if name not in _PARTS:
            raise HTTPException(404, "The page has no such part.")
        return Response((_FILES / name).read_bytes(), media_type=_PARTS[name])

    @app.get("/images/{digest}")
    def image(digest: str, size: pictures.Size = "large") -> Response:
        if digest not in session.images:
            raise HTTPException(404, "The run has no such image.")
        try:
            content = pictures.as_jpeg(session.images[digest], pictures.SIDES[size], decoding)
        except Unreadable as reason:
            raise HTTPException(404, f"This image cannot be shown: {reason}.") from None
        except RunError as error:
            raise HTTPException(503, str(error)) from None
        return Response(content, 200, {"Cache-Control": "private, max-age=86400"}, "image/jpeg")

    @app.get("/report")
    def report() -> Response:
        adapted = session.target.adapted if session.target else None
        if not (adapted and (adapted / REPORT).exists()):
            raise HTTPException(404, "There is no report yet. Finish writes it.")
        return _html((adapted / REPORT).read_text("utf-8"), _INLINE_ONLY)


def _add_actions(app: FastAPI, session: Session) -> None:
    lock = threading.Lock()

    @contextmanager
    def opened(name: QueueName) -> Iterator[Queue]:
        if name not in session.queues:
            raise HTTPException(404, "The run has no such images.")
        try:
            with lock:
                session.queues[name].file.refresh()
                yield session.queues[name]
        except (UserError, RunError) as error:
            status = 400 if isinstance(error, UserError) else 500
            raise HTTPException(status, printable(str(error))) from None

    def after(name: QueueName, tab: str, step: Step) -> Response:
        return JSONResponse(session.view(name, tab) | {"step": session.summary(name, step)})

    @app.get("/progress")
    def progress() -> dict[str, Any]:
        return session.progress()

    @app.post("/priors")
    def priors(given: Priors) -> dict[str, Any]:
        with opened("target"):
            assert session.target
            session.target.expect(given.shares)
        return session.progress()

    @app.get("/queues/{name}")
    def view(name: QueueName, tab: Tab) -> Response:
        with opened(name):
            return JSONResponse(session.view(name, tab))

    @app.get("/queues/{name}/answered")
    def answered(
        name: QueueName, label: str | None = None, skipped: bool = False, most: Count = 60
    ) -> Response:
        with opened(name):
            return JSONResponse(session.answered(name, label, skipped, most))

    @app.get("/queues/{name}/grid")
    def grid(name: QueueName, label: str | None = None, most: Count = 24) -> Response:
        with opened(name):
            return JSONResponse(session.grid(name, label, most))

    @app.post("/queues/{name}/answer")
    def answer(name: QueueName, tab: Tab, given: Answer) -> Response:
        with opened(name) as queue:
            if given.image not in queue.file.images:
                raise HTTPException(404, "The run has no such image.")
            if (label := given.label) is not None:
                label = session.class_named(name, label, given.surely_new)
            return after(name, tab, queue.answer(tab, given.image, label, given.seen))

    @app.post("/queues/{name}/confirm")
    def confirm(name: QueueName, tab: Tab, given: Confirmation) -> Response:
        with opened(name) as queue:
            if given.label not in session.classes(name):
                raise UserError(f"There is no class '{given.label}' any more. Choose another.")
            return after(name, tab, queue.confirm(tab, given.images, given.label))

    @app.post("/queues/{name}/move")
    def move(name: QueueName, tab: Tab, given: Move) -> Response:
        with opened(name):
            step = session.move(name, tab, given.label, given.to, given.surely_new)
            return after(name, tab, step)

    @app.post("/queues/{name}/undo")
    def undo(name: QueueName, tab: Tab) -> Response:
        with opened(name) as queue:
            return after(name, tab, queue.undo(tab))

    @app.post("/queues/{name}/redo")
    def redo(name: QueueName, tab: Tab) -> Response:
        with opened(name) as queue:
            return after(name, tab, queue.history.redo(tab))

    @app.post("/queues/{name}/finish")
    def finish(name: QueueName) -> dict[str, str]:
        with opened(name):
            outcome = session.finish(name)
        print(printable(outcome.path), flush=True)
        return {key: printable(text) for key, text in outcome._asdict().items()}


def _add_questions(app: FastAPI) -> None:
    """For an answer that is not saved until the person has said that they mean it."""

    @app.exception_handler(NewClass)
    def new_class(_: Request, new: NewClass) -> Response:
        names = {"new": new.name, "meant": new.meant, "nearest": new.nearest}
        return JSONResponse({"detail": f"'{new.name}' is not a class yet.", **names}, 409)

    @app.exception_handler(AnsweredElsewhere)
    def answered_elsewhere(_: Request, other: AnsweredElsewhere) -> Response:
        detail = f"This image has been labelled '{other.label}' meanwhile."
        return JSONResponse({"detail": detail, "saved": other.label}, 409)


def _html(content: str, allowed: str, status: int = 200) -> Response:
    headers = {
        "Content-Security-Policy": f"{_NOTHING_ELSE}; {allowed}",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-store",
    }
    return HTMLResponse(content, status, headers)
