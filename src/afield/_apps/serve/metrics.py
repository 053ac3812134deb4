"""What the service counts, for Prometheus."""

import time
from collections.abc import Collection

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    Summary,
)
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from afield._predict.model import Model
from afield._predict.prediction import Prediction

_MOST_AT_ZERO = 1000
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self, checksum: str, model: Model) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        Gauge("afield_model_info", "The model.", ["model"], registry=own).labels(checksum).set(1)
        self.requests = Counter("afield_requests", "Requests.", ["path", "status"], registry=own)
        self.seconds = Histogram(
            "afield_request_seconds", "Of requests to /predict.", buckets=_SECONDS, registry=own
        )
        self._images = Counter("afield_images", "Images that got an answer.", registry=own)
        self._answers = Counter("afield_answers", "By class or tag.", ["label"], registry=own)
        self._reviews = Counter("afield_reviews", "Answers to review.", ["mark"], registry=own)
        has_values = "value" in model._fields
        self._values = Summary(
            "afield_values", "The numbers that were answered.", registry=own if has_values else None
        )
        for label in () if has_values else model._predictor.labels[:_MOST_AT_ZERO]:
            self._answers.labels(label)  # or a rate would miss a rare class's first answer
        for mark in ("unsure", "unfamiliar"):
            self._reviews.labels(mark)

    def count(self, answer: Prediction) -> None:
        self._images.inc()
        for label in answer.labels or filter(None, [answer.label]):
            self._answers.labels(label).inc()
        if answer.review:
            self._reviews.labels(answer.review).inc()
        if answer.value is not None:
            self._values.observe(answer.value)


class Counting:
    """Middleware. Paths that the service lacks count as one, so that no client can add a series."""

    def __init__(self, app: ASGIApp, metrics: Metrics, paths: Collection[str]) -> None:
        self._app, self._metrics, self._paths = app, metrics, paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, start = (
            scope["path"] if scope["path"] in self._paths else "other",
            time.perf_counter(),
        )

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._metrics.requests.labels(path, message["status"]).inc()
                if path == "/predict":
                    self._metrics.seconds.observe(time.perf_counter() - start)
            await send(message)

        await self._app(scope, receive, counted)
