"""What the service takes and answers, as its OpenAPI schema states it."""

from typing import Any, Literal

from pydantic import BaseModel, Field, create_model

from afield._apps.serve.bodies import MOST_IMAGES, Images, OneImage
from afield._apps.serve.intake import MOST_BYTES, MOST_SECONDS

_CHECKSUM = Field(description="The start of the SHA-256 of model.json, or of the ONNX file.")
_FIELDS: dict[str, Any] = {
    "label": (str, Field(description="A class, `unknown`, or the tags joined by `;`.")),
    "labels": (list[str], ...),
    "confidence": (float, ...),
    "probabilities": (dict[str, float], ...),
    "value": (float, ...),
    "low": (float, Field(description="The start of the value's 90% interval.")),
    "high": (float, ...),
    "review": (
        Literal["unsure", "unfamiliar"] | None,
        Field(description="Why a person should look at the image, or null."),
    ),
    "model": (str, _CHECKSUM),
    "file": (str | None, Field(description="The name of a form's file, or null.")),
}
_CAUSES = {
    400: "An image cannot be read, the body is malformed, or the model has no such site.",
    401: "The server has a token, and the request lacks it.",
    403: "The server has no token, and the request names another host or origin.",
    408: f"The body took over {MOST_SECONDS} s to arrive.",
    413: f"The body is over {MOST_BYTES >> 20} MB.",
    503: "The queue is full, or memory is short.",
}
_FILE = {"type": "string", "format": "binary"}
_FILES = {"type": "array", "items": _FILE, "minItems": 1, "maxItems": MOST_IMAGES}
SITE = {"name": "site", "in": "query", "required": False, "schema": {"type": "string"}}
BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {
            "schema": {
                "anyOf": [
                    {"type": "object", "properties": {name: _FILES}, "required": [name]}
                    for name in ("file", "files")
                ]
            }
        },
        "application/json": {
            "schema": {"anyOf": [own.model_json_schema() for own in (OneImage, Images)]}
        },
    },
}


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    waiting: int = Field(description="Requests that are accepted and not yet answered.")
    model: str = _CHECKSUM


class Refusal(BaseModel):
    detail: str


def answer_with(fields: tuple[str, ...]) -> Any:
    """The class of an answer that has these fields of a prediction."""
    return create_model("Answer", **{name: _FIELDS[name] for name in (*fields, "model", "file")})


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {"application/json": {"schema": Refusal.model_json_schema()}}
    return {own: {"description": _CAUSES[own], "content": content} for own in statuses or _CAUSES}
