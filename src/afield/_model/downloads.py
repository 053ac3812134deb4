"""What a backbone from the Hugging Face Hub would cost to fetch."""

import contextlib
import os

from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

from afield._console import log

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")


def is_here(name: str) -> bool:
    """Asks no server."""
    with contextlib.suppress(ValueError):  # it is a folder's name, or no name at all
        if any(isinstance(try_to_load_from_cache(name, file), str) for file in _WEIGHTS):
            return True
    return os.path.isdir(name)


def announce_download(name: str) -> None:
    if is_here(name):
        return
    for file in _WEIGHTS:
        try:
            size = get_hf_file_metadata(hf_hub_url(name, file)).size
        except Exception:  # the download itself will say what is wrong
            continue
        log.info(f"Downloading {name}{f' ({in_words(size)})' if size else ''}. This happens once.")
        return


def in_words(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 1):.0f} MB"
