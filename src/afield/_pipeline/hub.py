"""Opening a model that someone has shared on the Hugging Face Hub."""

import os
import re
from pathlib import Path

from afield._errors import UserError, first_line
from afield._store.run_folder import CARD, WEIGHTS

_SCHEME = re.compile(r"hf:[/\\]{1,2}")  # as a `Path`, it has lost a slash
_ADDRESS = re.compile(r"(\w[\w.-]*)[/\\](\w[\w.-]*)(?:@([\w./-]+))?/?")


def model_folder(model: str | os.PathLike[str]) -> Path:
    """For `hf://OWNER/NAME`, or with `@REVISION`, the folder in the Hub's cache. Else the path."""
    if not (scheme := _SCHEME.match(text := os.fspath(model))):
        return Path(model)
    if not (found := _ADDRESS.fullmatch(text[scheme.end() :])):
        raise UserError(f"{text} is not of the form hf://OWNER/NAME or hf://OWNER/NAME@REVISION.")
    from afield._encoders.downloads import newest, required

    name = f"{found[1]}/{found[2]}"
    try:
        card = newest(name, CARD, found[3] or "main")
        return required(name, [WEIGHTS], card.parent.name).parent
    except UserError:
        raise
    except Exception as error:  # the Hub's client has errors with no common base
        raise UserError(f"Cannot get hf://{name} ({first_line(error)}).") from None
