"""What a bench reads of its cells' files, which anyone may have edited."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from afield._config.recipes import Tables
from afield._store.metrics import Share
from afield._tasks.table import METRIC_TITLES, PLAIN_METRICS


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


_SHARES: dict[str, Any] = dict.fromkeys(METRIC_TITLES, (Share | None, None))
_SHARES |= dict.fromkeys([*PLAIN_METRICS, "constant"], (float | None, None))
_Scores: Any = create_model("_Scores", __base__=_Strict, **_SHARES)


class Metrics(_Strict):
    validation: _Scores = _Scores()
    target: _Scores = _Scores()
    test: _Scores = _Scores()


class Record(_Strict):
    settings: Tables = {}
    images: str = ""
    seconds: float = Field(0, ge=0, le=1e9)
    error: str = ""
