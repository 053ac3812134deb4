"""Randomness as a function of where it is used, so that no generator needs saving."""

import hashlib


def derive_seed(*parts: object) -> int:
    """A 63-bit seed that depends on the parts alone, on every machine."""
    text = "/".join(map(str, parts)).encode(errors="backslashreplace")
    return int.from_bytes(hashlib.sha256(text).digest()[:8]) >> 1
