"""The service's addresses."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, Literal

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.security import HTTPBearer
from PIL import Image
from pydantic import BaseModel, Field

from afield._apps.serve.batcher import Batcher
from afield._apps.serve.intake import MOST_BYTES, MOST_SECONDS, Intake
from afield._apps.web.guard import Check, from_this_machine, is_token, refusal
from afield._apps.web.server import new_app
from afield._errors import RunError, UserError
from afield._images.decode import Pixels, Unreadable, decode
from afield._images.parallel import cores
from afield._predict.model import Model

_MOST_DECODERS = 8  # each may hold a very large picture
_HOW = "Send one image file as the whole body, as curl --data-binary @photo.jpg does."


class Answer(BaseModel):
    label: str = Field(description="A class, or `unknown` from an open-set model.")
    confidence: float
    review: Literal["unsure", "unfamiliar"] | None = Field(
        description="Why a person should look at the image, or null."
    )
    probabilities: dict[str, float]


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    waiting: int = Field(description="Requests that are accepted and not yet answered.")


class Refusal(BaseModel):
    detail: str


_BODY = {
    "required": True,
    "content": {"image/*": {"schema": {"type": "string", "format": "binary"}}},
}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"description": cause, "model": Refusal}
    for status, cause in {
        400: "The body is not an image that can be read, or the model has no such site.",
        401: "The server has a token, and the request lacks it.",
        408: f"The body took over {MOST_SECONDS} s to arrive.",
        413: f"The body is over {MOST_BYTES >> 20} MB.",
        503: "The queue is full, or memory is short.",
    }.items()
}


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

    async def pixels_of(body: bytes) -> Pixels:
        try:
            return await asyncio.wrap_future(decoders.submit(decoded, body))
        except Unreadable as reason:
            raise HTTPException(400, f"Cannot read the body: {reason}. {_HOW}") from None
        except RunError as error:
            raise HTTPException(503, str(error)) from None

    @app.post(
        "/predict",
        responses=_REFUSALS,
        openapi_extra={"requestBody": _BODY},
        dependencies=[Depends(HTTPBearer())] if token else [],  # for the schema
    )
    async def predict(request: Request, site: str | None = None) -> Answer:
        """Label the one image file that is the body, by the head of `site` if that is given."""
        try:
            own = batcher_at(site)
        except UserError as error:
            raise HTTPException(400, str(error)) from None
        async with intake.body_of(request) as body:
            found = await asyncio.wrap_future(own.submit(await pixels_of(body)))
        return Answer.model_validate(found, from_attributes=True)

    @app.get("/health")
    async def health() -> Health:
        """Answers once the model is loaded, and needs no token."""
        return Health(waiting=intake.requests)

    return app


def _bearer_of(token: str) -> Check:
    def check(request: Request) -> Response | None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if request.scope["path"] == "/health" or (
            scheme.lower() == "bearer" and is_token(given.strip(), token)
        ):
            return None
        cause = "This server needs its token, in the header 'Authorization: Bearer TOKEN'."
        return refusal(401, cause, {"WWW-Authenticate": "Bearer"})

    return check
