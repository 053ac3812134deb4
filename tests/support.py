"""Small made-up data, and quick runs on it."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

CLASSES = ("across", "down", "rings")
SIDE = 16
# The darkest and the brightest colour of each domain.
STYLES = {
    "day": ((40, 40, 40), (250, 240, 230)),
    "dusk": ((30, 10, 40), (220, 130, 120)),
    "night": ((0, 10, 30), (120, 150, 210)),
}
QUICK = {"backbone": "digits", "image_size": SIDE, "steps": 4, "batch_size": 8}
QUICK |= {"device": "cpu", "precision": "fp32"}  # the same numbers on every machine


def picture(label, domain="day", seed=0, side=SIDE):
    """A noisy pattern that the class decides, in the domain's colours."""
    random = np.random.default_rng([seed, *label.encode(), *domain.encode()])
    down, across = np.mgrid[:side, :side] * (SIDE / side)
    rings = np.hypot(down - SIDE / 2, across - SIDE / 2)
    along = {"across": down, "down": across, "rings": rings}.get(label, down + across)
    wave = 0.5 + 0.4 * np.sin(1.3 * along + random.uniform(0, 1.5))
    shade = (wave + random.normal(0, 0.05, wave.shape)).clip(0, 1)[..., None]
    dark, bright = np.array(STYLES.get(domain, STYLES["day"]))
    return Image.fromarray((dark + shade * (bright - dark)).astype(np.uint8))


def write_domain(folder, classes=CLASSES, count=10, side=SIDE, suffix=".png"):
    """folder/<class>/<image>, in the style that the folder's name picks."""
    folder = Path(folder)
    for place, label in enumerate(classes):
        (folder / label).mkdir(parents=True, exist_ok=True)
        for n in range(count):
            name = f"{n * len(classes) + place:03}{suffix}"
            picture(label, folder.name, n, side).save(folder / label / name)
    return folder


def write_domains(root, **options):
    for domain in STYLES:
        write_domain(Path(root) / domain, **options)
    return Path(root)


def hugging_face(kind, folder):
    """A tiny model with random weights, saved as transformers saves one."""
    import torch
    import transformers

    tokens = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "patch_size": 8}
    config = {
        "resnet": lambda: transformers.ResNetConfig(
            embedding_size=8, hidden_sizes=[8, 12, 16, 20], depths=[1] * 4, layer_type="basic"
        ),
        "vit": lambda: transformers.ViTConfig(**tokens, intermediate_size=16, image_size=32),
        "dinov2": lambda: transformers.Dinov2Config(**tokens, image_size=48),
        "clip": lambda: transformers.CLIPVisionConfig(
            **tokens, intermediate_size=16, image_size=32
        ),
        "swin": lambda: transformers.SwinConfig(
            image_size=32, embed_dim=8, depths=[1, 1], num_heads=[2, 2], window_size=2
        ),
    }[kind]()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
    preprocessing = {"size": 32, "image_mean": [0.4] * 3, "image_std": [0.3] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return folder


def image_text_model(folder, kind="Siglip"):
    """A tiny SigLIP or CLIP with random weights, and a tokenizer that knows the classes' names."""
    import tokenizers
    import torch
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes["intermediate_size"] = 16
    words = ["<pad>", "<unk>", *CLASSES, "a", "photo", "of", "lines"]
    text = {"vocab_size": len(words), "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}
    config = getattr(transformers, f"{kind}Config")(
        text_config=sizes | text, vision_config=sizes | {"image_size": SIDE, "patch_size": 4}
    )
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    reader = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>")
    )
    reader.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=reader, pad_token="<pad>")
    tokenizer.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": SIDE}))
    return folder


def write_flat(folder, domain="night", count=90, classes=CLASSES):
    """Unlabelled images. Returns the class of each, by its path."""
    Path(folder).mkdir(parents=True)
    truths = {str(Path(folder, f"{n:03}.png")): classes[n % len(classes)] for n in range(count)}
    for seed, (path, label) in enumerate(truths.items()):
        picture(label, domain, seed).save(path)
    return truths


def quick_train(sources, out, **options):
    import afield

    return afield.train(sources, out=out, **{"method": "erm", **QUICK, **options})


def quick_flags(**options):
    """The same as command-line options."""
    merged = {"method": "erm", **QUICK, **options}
    return [f"--{name.replace('_', '-')}={value}" for name, value in merged.items()]


def weights(run):
    return (Path(run) / "model.safetensors").read_bytes()


class Result(NamedTuple):
    status: int
    out: str
    err: str


def modules_after(*arguments):
    """The modules that a command has imported once it has succeeded, in a process of its own."""
    script = "import sys; from afield._cli.main import run; status = run(sys.argv[1:]); "
    script += "print('\\n', *sys.modules); sys.exit(status)"
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].decode().split())


def skip_reports(patch):
    """A report takes longer than a tiny run."""
    for module in ("train", "finish"):
        patch.setattr(f"afield._pipeline.{module}.report", lambda folder: None)


def without_the_plain(monkeypatch):
    """A list to record passes in, which forgets those of afield's own plain images."""
    from afield._encoders import features

    passes, plain_features = [], features.plain_features

    def forgotten(*given, **options):
        before, found = len(passes), plain_features(*given, **options)
        del passes[before:]
        return found

    monkeypatch.setattr(features, "plain_features", forgotten)
    return passes
