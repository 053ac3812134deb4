"""Every public name has a docstring that names its arguments, and an example that runs."""

import doctest
import functools
import importlib
import inspect
import re

import pytest
import torch

import afield
import support
from afield._pipeline.auto import candidates
from support import CLASSES, quick_train, write_domain

PROPERTIES = (property, functools.cached_property)


def public(module):
    """A module's public names, and their own methods and properties."""
    found = {}
    for name in module.__all__:
        found[name] = thing = getattr(module, name)
        for key, member in vars(thing).items() if inspect.isclass(thing) else ():
            is_documented = inspect.isfunction(member) or isinstance(member, PROPERTIES)
            # torch calls a layer's `forward` and `extra_repr`. The class's docstring covers them.
            is_torchs = hasattr(torch.nn.Module, key) and thing is not afield.Method
            if is_documented and not key.startswith("_") and not is_torchs:
                found[f"{name}.{key}"] = member
    return found


def imported(name):
    if name == "afield.rl":
        pytest.importorskip("stable_baselines3")
    return importlib.import_module(name)


def parameters(thing):
    if isinstance(thing, PROPERTIES) or inspect.isabstract(thing):
        return []
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return []
    names = list(inspect.signature(thing).parameters)
    if inspect.isclass(thing) and "forward" in vars(thing) and thing is not afield.Method:
        names += inspect.signature(thing.forward).parameters
    return [name for name in names if name != "self" and not name.startswith("_")]


def gaps(thing):
    """A name counts in backticks or at the head of an entry, but not as a word or in an example."""
    prose, prompt, _ = (thing.__doc__ or "").partition(">>> ")
    entries = re.findall(r"^ +(\w+(?:, \w+)*): ", prose, re.MULTILINE)
    named = {*re.findall(r"`(\w+)`", prose), *", ".join(entries).split(", ")}
    return [name for name in parameters(thing) if name not in named] + ["an example"] * (not prompt)


def run_example(name, thing, **given):
    """Returns the names that the example leaves behind."""
    names = {"__name__": "example", **given}
    example = doctest.DocTestParser().get_doctest(thing.__doc__, names, name, None, None)
    report = []
    result = doctest.DocTestRunner(verbose=False).run(example, out=report.append, clear_globs=False)
    assert result.attempted and not result.failed, "".join(report)
    return example.globs


TOP = public(afield)
OF_A_STEP = [name for name in TOP if name.partition(".")[0] == "Step"]
HOOKS = [name for name in TOP if name.startswith("Method.")]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """photos/<domain>/<class>, and the run runs/lima that the example of `train` makes of them."""
    folder = tmp_path_factory.mktemp("project")
    for site in ("berlin", "lagos", "lima", "oslo"):
        # On smaller images, auto may try a network from random weights, which takes a minute.
        domain = write_domain(folder / "photos" / site, CLASSES[:2], count=6, side=64)
        for pattern, name in zip(CLASSES, ("cat", "dog"), strict=False):
            (domain / pattern).rename(domain / name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AFIELD_CACHE", str(folder / "cache"))
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        patch.setattr(candidates, "PHOTO_BACKBONE", "digits")
        support.skip_reports(patch)
        patch.chdir(folder)
        run_example("train", afield.train, afield=afield)
    return folder


@pytest.mark.parametrize("module", ["afield", "afield.heads", "afield.nn", "afield.rl"])
def test_every_docstring_names_its_arguments_and_has_an_example(module):
    missing = {name: gaps(thing) for name, thing in public(imported(module)).items()}
    assert {name: own for name, own in missing.items() if own} == {}


def test_a_docstring_with_gaps_is_noticed():
    def scale(x, low, high, factor):
        """Scale `x` by a factor.

        Args:
            low, high: The range.
        """

    assert gaps(scale) == ["factor", "an example"]


@pytest.mark.parametrize("module", ["afield.heads", "afield.nn", "afield.rl"])
def test_the_examples_of_heads_and_layers_run_as_they_stand(module):
    for name, thing in public(imported(module)).items():
        torch.manual_seed(0)
        run_example(name, thing)


@pytest.mark.parametrize("name", [n for n in TOP if n not in ("train", *OF_A_STEP, *HOOKS)])
def test_an_example_runs_on_folders(name, project, monkeypatch, no_downloads):
    if name == "export":
        for package in ("onnx", "onnxscript", "onnxruntime"):
            pytest.importorskip(package)
    monkeypatch.chdir(project)
    run_example(name, TOP[name], afield=afield)


def test_the_examples_of_methods_and_steps_run_in_training(domains, tmp_path):
    ran = []

    class Lines(afield.Method):
        needs = afield.Needs(target=True, unlabeled=True)

        def forward(self, step):
            ran.extend(run_example(name, TOP[name], afield=afield, step=step) for name in OF_A_STEP)
            return {}

    left = [value for n in HOOKS for value in run_example(n, TOP[n], afield=afield).values()]
    methods = [own for own in left if inspect.isclass(own) and issubclass(own, afield.Method)]
    assert len(methods) == len(HOOKS)
    options = {"target": domains / "night", "method": [*methods, Lines], "steps": 1}
    run = quick_train(domains / "day", tmp_path / "run", **options)
    assert len(ran) == len(OF_A_STEP) and (run.path / "lengths.png").is_file()
