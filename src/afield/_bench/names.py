"""Users' names as file names."""

import re

from afield._seeds import derive_seed

_MOST_BYTES = 100


def file_name(name: str) -> str:
    """Readable and safe on every system. A hash keeps apart what would otherwise look the same."""
    spaced = name.replace(" ", "-")
    safe = re.sub(r"[^\w+=.-]+", "-", spaced).encode()[:_MOST_BYTES].decode(errors="ignore")
    safe = safe.strip(".-")
    return safe if safe == spaced else f"{safe}-{derive_seed(name) % 16**6:06x}".lstrip("-")
