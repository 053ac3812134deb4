"""The key that labels each class. It stays through restarts, and in the runs adapted from here."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from afield._store import formats
from afield._store.run_folder import KEYS

_KEYBOARD = tuple("1234567890abcdefghijklmnopqrstuvwxyz")


class _Stored(BaseModel):
    keys: dict[str, str]


class Keys:
    def __init__(self, runs: Sequence[Path], classes: Sequence[str]) -> None:
        """`runs` go from this one back to the first, and `classes` are that one's."""
        self._path = runs[0] / KEYS
        file = next((run / KEYS for run in runs if (run / KEYS).is_file()), None)
        # It also remembers classes that have gone, in case an undo brings them back.
        self._known = formats.KEYS.read(file, _Stored).keys if file else {}
        self._dealt: dict[str, str] = {}
        self._dealt = self._deal(classes)
        self._known |= self._dealt

    def of(self, classes: Sequence[str]) -> dict[str, str]:
        """Oldest class first. With more classes than keys from the start, none gets one."""
        self._dealt = self._deal(classes)
        if not self._dealt.items() <= self._known.items():
            self._known |= self._dealt
            self.save(self._path.parent)
        return {name: self._dealt[name] for name in self._known if name in self._dealt}

    def pass_on(self, name: str, new_name: str) -> None:
        if name in self._dealt:
            self._known[new_name] = self._dealt[name]
            self.save(self._path.parent)

    def save(self, run: Path) -> None:
        formats.KEYS.write_json(run / KEYS, {"keys": self._known})

    def _deal(self, classes: Sequence[str]) -> dict[str, str]:
        if not self._known and len(classes) > len(_KEYBOARD):
            return {}
        dealt: dict[str, str] = {}
        free = list(_KEYBOARD)
        # A class keeps its key, and one named "7" gets the key 7.
        for wish in (self._dealt.get, self._known.get, str.lower, lambda _: "".join(free[:1])):
            for name in classes:
                if name not in dealt and (key := wish(name)) and key in free:
                    dealt[name] = key
                    free.remove(key)
        return {name: dealt[name] for name in classes if name in dealt}
