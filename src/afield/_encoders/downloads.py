"""The only door to the Hugging Face Hub. A backbone that its cache holds is never asked for.

timm and transformers are handed local files, since given a name they ask the Hub every time.
"""

import contextlib
import hashlib
import json
import os
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path

from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)

from afield._console import log
from afield._errors import UserError, first_line
from afield._files import cache_folder
from afield._settings import PHOTO_BACKBONE, TEXT_BACKBONE

# The variable of this name is read on import, which may have come before afield's.
constants.HF_HUB_DISABLE_TELEMETRY = True

REVISIONS = {
    PHOTO_BACKBONE: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    TEXT_BACKBONE: "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "microsoft/resnet-18": "65a5785d9156231087c481e0c7dd33a5ff6f7e3e",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}
_WEIGHTS = (
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
)
_PROCESSORS = ("preprocessor_config.json", "processor_config.json")
_VOCABULARIES = ("spiece.model", "vocab.json", "tokenizer.model", "tokenizer.json")
_BESIDE_A_VOCABULARY = (
    *("tokenizer_config.json", "special_tokens_map.json"),
    *("added_tokens.json", "merges.txt"),
)
_LEAST_ANNOUNCED = 1e6


def is_here(name: str) -> bool:
    """Asks no server."""
    with contextlib.suppress(ValueError):  # it is a folder's name, or no name at all
        if _cached(name, _WEIGHTS, _revision(name)):
            return True
    return os.path.isdir(name)


def with_config(name: str) -> Path:
    """The folder of a transformers model. For one from the Hub, its name is the commit's."""
    if os.path.isdir(name):
        return Path(name)
    return required(name, ["config.json"]).parent


def with_weights(name: str) -> Path:
    folder = with_config(name)
    if not os.path.isdir(name):
        file = required(name, _WEIGHTS, folder.name)
        if file.suffix == ".json":
            for shard in sorted(set(json.loads(file.read_bytes())["weight_map"].values())):
                required(name, [shard], folder.name)
    return folder


def with_processor(name: str) -> Path:
    folder = with_config(name)
    if not os.path.isdir(name):
        _if_published(name, _PROCESSORS, folder.name)
    return folder


def with_tokenizer(name: str) -> Path:
    folder = with_config(name)
    if os.path.isdir(name):
        return folder
    # Any program that loaded the tokenizer asked for the first and the last of these.
    files, commit = (*_BESIDE_A_VOCABULARY, *_VOCABULARIES), folder.name
    if _unknown(name, [files[0], files[-1]], commit) or not _cached(name, _VOCABULARIES, commit):
        for file in files:
            _if_published(name, [file], commit)
    return folder


def required(name: str, files: Sequence[str], commit: str | None = None) -> Path:
    """The first of these files that the cache holds, or else the first that the Hub does."""
    if found := _first_of(name, files, commit or _revision(name)):
        return found
    raise FileNotFoundError(f"the Hub has no {files[0]} for it")


def newest(name: str, file: str, revision: str) -> Path:
    """Of a model that its owner may replace. With no connection, the cache's copy will do."""
    try:
        found = _download(name, file, revision)
    except ConnectionError:
        if not (found := _cached(name, [file], revision)):
            raise
    if not found:
        raise FileNotFoundError(f"the Hub has no {file} for it")
    return found


@contextlib.contextmanager
def timing_out() -> Iterator[None]:
    """For torch's own downloads, which would wait for ever on a stalled server."""
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(constants.HF_HUB_DOWNLOAD_TIMEOUT)
    try:
        yield
    finally:
        socket.setdefaulttimeout(before)


def cannot_get(name: str, error: Exception) -> UserError:
    """Of a model on the Hub. Even its shape is a download, so a weights file would not do."""
    return UserError(
        f"Cannot get '{name}' ({first_line(error)}). Check the name and the connection. With no"
        " connection, give a downloaded model's folder as --backbone, or use --backbone resnet18"
        " with --set model.weights=FILE or with --no-pretrained."
    )


def in_words(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 1):.0f} MB"


def _revision(name: str) -> str:
    return REVISIONS.get(name.lower(), "main")


def _cached(name: str, files: Sequence[str], revision: str) -> Path | None:
    found = (try_to_load_from_cache(name, file, revision=revision) for file in files)
    return next((Path(path) for path in found if isinstance(path, str)), None)


def _unknown(name: str, files: Sequence[str], revision: str) -> list[str]:
    """Those that the cache neither holds nor remembers the Hub to lack."""
    return [own for own in files if try_to_load_from_cache(name, own, revision=revision) is None]


def _first_of(name: str, files: Sequence[str], revision: str) -> Path | None:
    downloads = (_download(name, file, revision) for file in _unknown(name, files, revision))
    return _cached(name, files, revision) or next(filter(None, downloads), None)


def _if_published(name: str, files: Sequence[str], commit: str) -> None:
    """The Hub's cache forgets a mirror's 404. It is noted apart, as it holds only for that one."""
    address = hf_hub_url(name, files[0], revision=commit)
    note = cache_folder() / "absent" / hashlib.sha256(address.encode()).hexdigest()[:32]
    if not os.path.exists(note) and not _first_of(name, files, commit):
        with contextlib.suppress(OSError):
            note.parent.mkdir(parents=True, exist_ok=True)
            note.touch()


def _download(name: str, file: str, revision: str) -> Path | None:
    """Asks once before it downloads, since the download would retry a stalled Hub for minutes."""
    address, size = hf_hub_url(name, file, revision=revision), 0
    try:
        size = get_hf_file_metadata(address, timeout=constants.HF_HUB_ETAG_TIMEOUT).size or 0
    except GatedRepoError:
        raise UserError(
            f"{name} is a gated model. Ask for access at {constants.ENDPOINT}/{name}, then log in"
            " with 'hf auth login' or set HF_TOKEN."
        ) from None
    except RepositoryNotFoundError:
        raise UserError(
            f"The Hub has no public model '{name}', and there is no such folder. Check the name."
            " For a private model, log in with 'hf auth login' or set HF_TOKEN."
        ) from None
    except (RemoteEntryNotFoundError, RevisionNotFoundError):
        pass  # the download meets the same answer, and records a missing file in the cache
    except HfHubHTTPError as error:
        if error.response.status_code == 404:  # as a mirror says it
            return None
        if error.response.status_code in (401, 403):
            raise PermissionError(
                f"the Hub answered {error.response.status_code}, so you may need 'hf auth login'"
            ) from None
    except Exception as error:  # of an HTTP library that differs between the client's versions
        raise ConnectionError(first_line(error)) from None
    if size >= _LEAST_ANNOUNCED:
        log.info(f"Downloading {name} ({in_words(size)}, {file}). This happens once.")
    with contextlib.suppress(RemoteEntryNotFoundError):
        return Path(hf_hub_download(name, file, revision=revision))
    return None
