import contextlib
import threading
import time
from types import SimpleNamespace

import httpx
import pytest

from afield._apps.serve.app import service
from afield._apps.web.server import LOOPBACK, Server, address_of, listen
from afield._tasks.classification.model import Classifier


@pytest.fixture
def client_of():
    """Serves an app on loopback, in a thread, and gives a client for it."""
    with contextlib.ExitStack() as stack:

        def start(app, **options):
            listener = listen(LOOPBACK, 0)
            server = Server(app, listener, address_of(listener))
            thread = threading.Thread(target=server.run_until_stopped)
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            client = httpx.Client(
                base_url=address_of(listener),
                timeout=600,
                trust_env=False,
                # A connection that is kept could be closed as idle just as it is used again.
                limits=httpx.Limits(max_keepalive_connections=0),
                **options,
            )
            return stack.enter_context(client)

        yield start


@pytest.fixture
def service_of(monkeypatch):
    """The service, with these functions in place of its decoder and its model."""

    def make(decode, predict):
        monkeypatch.setattr("afield._apps.serve.app.decode", lambda body, how: decode(body))
        predictor = SimpleNamespace(labels=[], decoding=None, checksum="0")
        model = SimpleNamespace(
            _of_pixels=predict, _predictor=predictor, _fields=Classifier._fields
        )
        return service(model, None, on_loopback=True)

    return make


@pytest.fixture
def until():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    return wait
