"""The Dockerfile's install steps, which `make test` has followed in .venv-serving."""

import json
import re
import subprocess
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parents[2]
HOME, SAMPLE = ROOT / ".venv-serving", ROOT / "tests/stored/4-sites"


@pytest.mark.skipif(not (HOME / "installed").exists(), reason="make test installs it")
def test_it_serves_an_exported_model_with_no_torch():
    assert not [*HOME.glob("lib/*/site-packages/torch")]
    recipe = (ROOT / "Dockerfile").read_text()
    assert re.search(r"^USER [1-9]", recipe, re.MULTILINE)
    places = {
        "/opt/afield/bin/afield": HOME / "bin/afield",
        "/model.onnx": SAMPLE / "run/model.onnx",
        "0.0.0.0": "127.0.0.1",
    }
    words = [places.get(word, word) for word in json.loads(recipe.partition("ENTRYPOINT")[2])]
    with subprocess.Popen([*words, "--port=0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address, image = server.stdout.readline().strip(), min(SAMPLE.glob("north/**/*.png"))
            files = {"file": image.read_bytes()}
            answer = httpx.post(f"{address}/predict", files=files, timeout=600, trust_env=False)
        finally:
            server.terminate()
    assert answer.json()["label"] in answer.json()["probabilities"]
