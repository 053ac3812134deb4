"""safetensors files with a format version and a checksum."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from afield._errors import UserError
from afield._files import check_format, damaged, write_atomically

_STAMP = "afield"


def digest_of_tensors(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def write_tensors(path: Path, tensors: Mapping[str, Tensor], version: int) -> str:
    """Returns the checksum."""
    plain = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    digest = digest_of_tensors(plain)
    # One entry, since safetensors orders several at random and equal runs should give equal bytes.
    write_atomically(path, save(plain, {_STAMP: f"{version} {digest}"}))
    return digest


def read_tensors(path: Path, newest: int) -> tuple[dict[str, Tensor], str]:
    if not path.is_file():
        raise UserError(f"{path} is missing. Copy it again from its source.")
    try:
        with safe_open(path, "pt") as file:
            version, _, digest = (file.metadata() or {}).get(_STAMP, "").partition(" ")
            check_format(path, int(version) if version.isdecimal() else None, newest)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, ValueError) as error:
        raise damaged(path, error) from None
    if digest_of_tensors(tensors) != digest:
        raise damaged(path, "its checksum does not match")
    return tensors, digest
