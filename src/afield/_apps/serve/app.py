"""The service's addresses."""

import asyncio
import base64
import hashlib
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib import resources
from typing import Any

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from PIL import Image
from prometheus_client import generate_latest

from afield._apps.serve.batcher import Batcher
from afield._apps.serve.bodies import HOW, images_in
from afield._apps.serve.intake import Intake
from afield._apps.serve.metrics import Counting, Metrics
from afield._apps.serve.schema import BODY, SITE, Health, answer_with, refusals
from afield._apps.web.guard import Check, from_this_machine, is_token, refusal
from afield._apps.web.server import new_app
from afield._errors import RunError, UserError
from afield._images.decode import Pixels, Unreadable, decode
from afield._images.parallel import cores
from afield._predict.model import Model

_MOST_DECODERS = 8  # each may hold a very large picture
_OPEN = ("/", "/health")  # which need no token
_PATHS = (*_OPEN, "/predict", "/metrics", "/openapi.json")


def service(model: Model, token: str | None, on_loopback: bool) -> FastAPI:
    # A token protects it better than a name, and lets a proxy pass on any name.
    checks: list[Check] = (
        [_bearer_of(token)] if token else [from_this_machine] if on_loopback else []
    )
    app = new_app("afield serve", checks, schema="/openapi.json")
    intake, batcher = Intake(), Batcher(model._of_pixels)
    batcher_at = cache(lambda site: Batcher(model._at(site)._of_pixels) if site else batcher)
    decoded = partial(decode, how=model._predictor.decoding)
    decoders = ThreadPoolExecutor(min(cores(), _MOST_DECODERS))
    batcher.submit(decoded(Image.new("RGB", (1, 1)))).result()  # the first pass is slow

    checksum = model._predictor.checksum
    metrics, answer = Metrics(checksum, model), answer_with(model._fields)
    app.add_middleware(Counting, metrics=metrics, paths=_PATHS)
    guarded = [Depends(HTTPBearer())] if token else []  # for the schema

    async def pixels_of(content: bytes, name: str) -> Pixels:
        try:
            return await asyncio.wrap_future(decoders.submit(decoded, content))
        except Unreadable as reason:
            raise HTTPException(400, f"Cannot read {name}: {reason}. {HOW}") from None
        except RunError as error:
            raise HTTPException(503, str(error)) from None

    @app.post(
        "/predict",
        response_model=answer | list[answer],  # type: ignore[valid-type]
        responses=refusals(),
        openapi_extra={"requestBody": BODY, "parameters": [SITE]},
        dependencies=guarded,
    )
    async def predict(request: Request) -> Any:
        """One image gets an answer. Several, `files` or `images` get a list in their order."""
        try:
            own = batcher_at(request.query_params.get("site"))
        except UserError as error:
            raise HTTPException(400, str(error)) from None
        async with intake.body_of(request) as body:
            sent = await images_in(body, request.headers)
            pixels = [
                await pixels_of(content, name or (f"image {n}" if sent.is_list else "the body"))
                for n, (content, name) in enumerate(zip(*sent[:2], strict=True), 1)
            ]
            found = await asyncio.gather(*(asyncio.wrap_future(own.submit(one)) for one in pixels))
        answers = []
        for one, name in zip(found, sent.names, strict=True):
            metrics.count(one)
            fields = {field: getattr(one, field) for field in model._fields}
            answers.append(fields | {"model": checksum, "file": name})
        return answers if sent.is_list else answers[0]

    @app.get("/health", responses=refusals(403))
    async def health() -> Health:
        """Answers once the model is loaded, and needs no token."""
        return Health(waiting=intake.requests, model=checksum)

    @app.get(
        "/metrics",
        response_class=PlainTextResponse,
        responses=refusals(401, 403),
        dependencies=guarded,
    )
    async def counted() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type="text/plain; version=0.0.4")

    html, headers = _page()

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return HTMLResponse(html, headers=headers)

    return app


def _page() -> tuple[str, dict[str, str]]:
    html = (resources.files("afield._apps.serve") / "page.html").read_text("utf-8")
    (script,) = re.findall("<script>(.*)</script>", html, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    allowed = f"script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src blob: data:"
    policy = f"default-src 'none'; frame-ancestors 'none'; connect-src 'self'; {allowed}"
    return html, {"Content-Security-Policy": policy}


def _bearer_of(token: str) -> Check:
    def check(request: Request) -> Response | None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if request.scope["path"] in _OPEN or (
            scheme.lower() == "bearer" and is_token(given.strip(), token)
        ):
            return None
        cause = "This server needs its token, in the header 'Authorization: Bearer TOKEN'."
        return refusal(401, cause, {"WWW-Authenticate": "Bearer"})

    return check
