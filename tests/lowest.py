"""Prints each lower bound of pyproject.toml as a pin, for `make test-lowest`."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = (own for name, own in project["optional-dependencies"].items() if name != "dev")
for requirement in sum(extras, project["dependencies"]):
    print(requirement.replace(">=", "=="))
