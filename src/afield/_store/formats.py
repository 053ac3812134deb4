"""The one door for stored files: check the version, migrate to today's, and validate."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from afield._errors import UserError
from afield._files import damaged, read_text, write_atomically
from afield._store import migrations
from afield._store.migrations import Content, unchanged

_Schema = TypeVar("_Schema")


class Format:
    def __init__(self, *steps: Callable[[Content], Content]) -> None:
        """Each step is a pure function from one version's content to the next's."""
        self._steps, self.version = steps, len(steps) + 1

    def migrated(self, path: Path, version: object, content: Content) -> Content:
        if type(version) is not int or version < 1:
            raise UserError(
                f"{path} has no valid format version: it is damaged or not from afield."
            )
        if version > self.version:
            raise UserError(
                f"{path} has format {version}, and this afield reads up to {self.version}."
                " Upgrade afield."
            )
        try:
            for step in self._steps[version - 1 :]:
                content = step(content)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise damaged(path, f"it is not laid out as format {version} is: {error!r}") from None
        return content

    def read_json(self, path: Path) -> Content:
        try:
            content = json.loads(read_text(path, most_bytes=4 << 30))
        except (ValueError, RecursionError) as error:
            raise damaged(path, error) from None
        version = content.get("format") if isinstance(content, dict) else None
        return self.migrated(path, version, content) | {"format": self.version}

    def read(self, path: Path, schema: type[_Schema]) -> _Schema:
        return validated(schema, self.read_json(path), path)

    def as_json(self, content: Mapping[str, Any]) -> str:
        return json.dumps({"format": self.version, **content}, indent=2, allow_nan=False) + "\n"

    def write_json(self, path: Path, content: Mapping[str, Any]) -> None:
        write_atomically(path, self.as_json(content))


CARD = Format(unchanged, migrations.card_2_to_3, migrations.card_3_to_4)
WEIGHTS = Format(unchanged, migrations.weights_2_to_3, migrations.weights_3_to_4)
RECIPE = Format(migrations.recipe_1_to_2, migrations.recipe_2_to_3)
METRICS = Format(migrations.metrics_1_to_2, migrations.metrics_2_to_3)
IMAGES = Format(unchanged, migrations.images_2_to_3)
CHECKPOINT = Format(unchanged)
ONNX = Format(migrations.onnx_1_to_2, unchanged)
BENCH_RECIPE = Format(migrations.bench_recipe_1_to_2)
BENCH_CELL = Format(migrations.bench_cell_1_to_2)
AGENT_SETTINGS = Format(migrations.agent_1_to_2)
AGENT, OUTPUTS, THUMBNAILS, LABELS, KEYS, CHARTS = (Format() for _ in range(6))


def validated(schema: type[_Schema], content: Mapping[str, Any], path: Path) -> _Schema:
    try:
        return TypeAdapter(schema).validate_python(content)
    except ValidationError as error:
        raise damaged(path, first_fault(error)) from None


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")
