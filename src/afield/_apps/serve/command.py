"""`afield serve`."""

import ipaddress
import re
from pathlib import Path

from afield._apps.serve.app import service
from afield._apps.web.server import Server, address_of, listen
from afield._console import log
from afield._errors import UserError
from afield._pipeline.predict import load
from afield._tasks.table import task_of


def serve(
    model: Path, host: str, port: int, token: str | None, device: str | None, precision: str | None
) -> None:
    # An empty token is most likely an unset variable, and must not open the server to all.
    if token is not None and not re.fullmatch("[!-~]+", token):
        raise UserError(
            "The token in --token or AFIELD_TOKEN must be ASCII with no spaces, and not empty."
        )
    with listen(host, port) as listener:
        on_loopback = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
        loaded = load(model, device=device or "auto", precision=precision)
        if not loaded._fields:
            kind = task_of(loaded).labels_are
            raise UserError(f"{model} matches {kind}, and serve takes only a classifier.")
        app = service(loaded, token, on_loopback)
        if not (token or on_loopback):
            log.warning("Anyone who can reach this port can use the model. --token restricts it.")
        log.info("Open this address, or POST images to its /predict. Ctrl-C stops.")
        Server(app, listener, address_of(listener)).run_until_stopped()
