"""The images in a request's body: one file as it is, a form, or JSON with base64."""

import base64
import binascii
from collections.abc import AsyncGenerator
from typing import Annotated, NamedTuple

from fastapi import HTTPException
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from afield._apps.serve.intake import MOST_BYTES

MOST_IMAGES = 64
HOW = "Send an image as the body, as a form's file (curl -F file=@photo.jpg) or as JSON in base64."
_IN_THE_ADDRESS = "A site goes in the address: /predict?site=NAME."
_Base64 = Annotated[
    str,
    Field(
        min_length=1,
        description="An image file in base64, which may be a data: address.",
        json_schema_extra={"contentEncoding": "base64", "contentMediaType": "image/*"},
    ),
]


class OneImage(BaseModel, extra="allow"):
    image: _Base64


class Images(BaseModel, extra="allow"):
    images: Annotated[list[_Base64], Field(min_length=1, max_length=MOST_IMAGES)]


_JSON = TypeAdapter[OneImage | Images](OneImage | Images)


class Sent(NamedTuple):
    contents: list[bytes]
    names: list[str | None]  # of a form's files
    is_list: bool  # whether the answer is one


class _InMemory(MultiPartParser):
    """Under both names that Starlette has had for the size at which a file goes to disk."""

    spool_max_size = max_file_size = MOST_BYTES


async def images_in(body: bytes, headers: Headers) -> Sent:
    kind = headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind == "multipart/form-data":
        return await _of_a_form(body, headers)
    if body.lstrip()[:1] != b"{":  # which starts no image. Clients often leave the type unset.
        return Sent([body], [None], is_list=False)
    try:
        given = _JSON.validate_json(body)
    except ValidationError:
        cause = (
            f"JSON needs 'image' as a text in base64, or 'images' with 1 to {MOST_IMAGES} of them."
        )
        raise HTTPException(400, cause) from None
    if "site" in (given.model_extra or {}):
        raise HTTPException(400, _IN_THE_ADDRESS)
    texts = given.images if isinstance(given, Images) else [given.image]
    return Sent([*map(_decoded, texts)], [None] * len(texts), isinstance(given, Images))


async def _of_a_form(body: bytes, headers: Headers) -> Sent:
    async def stream() -> AsyncGenerator[bytes, None]:
        yield body

    try:
        form = await _InMemory(headers, stream(), max_files=MOST_IMAGES).parse()
    except (MultiPartException, ValueError) as error:
        raise HTTPException(400, f"Cannot read the form: {str(error).rstrip('.')}.") from None
    try:
        files = [own for _, own in form.multi_items() if isinstance(own, UploadFile)]
        if "site" in form:
            raise HTTPException(400, _IN_THE_ADDRESS)
        if not files:
            raise HTTPException(400, f"The form has no file. {HOW}")
        is_list = len(files) > 1 or "files" in form  # so that a last batch of one is a list too
        return Sent([await own.read() for own in files], [f.filename for f in files], is_list)
    finally:
        await form.close()


def _decoded(text: str) -> bytes:
    text = text.partition(",")[2] if text.startswith("data:") else text
    try:
        return base64.b64decode("".join(text.split()), altchars=b"-_", validate=True)
    except (binascii.Error, ValueError):
        raise HTTPException(400, "An image is not valid base64.") from None
