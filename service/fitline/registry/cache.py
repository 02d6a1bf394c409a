"""The models in memory. Only the event loop touches them, so there are no locks."""

from collections import OrderedDict
from collections.abc import Container
from typing import Any

from fitline.contract.models import EXAMPLE_IDS
from fitline.registry.entry import Entry

_ANSWERS_SHARE = 16
_BOOKKEEPING_BYTES = 1000


class Answers:
    """What has been worked out from a model alone, by its ID and a digest of the question."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.size = 0
        self._kept: OrderedDict[str, dict[bytes, tuple[Any, int]]] = OrderedDict()

    def get(self, model_id: str, question: bytes) -> Any:
        own = self._kept.get(model_id, {})
        if question not in own:
            return None
        self._kept.move_to_end(model_id)
        own[question] = own.pop(question)
        return own[question][0]

    def put(self, model_id: str, question: bytes, answer: object, size: int) -> None:
        """Makes room from the model that was asked about longest ago."""
        size += _BOOKKEEPING_BYTES
        if size > self.capacity // 4 or question in self._kept.get(model_id, {}):
            return
        self._kept.setdefault(model_id, {})[question] = answer, size
        self._kept.move_to_end(model_id)
        self.size += size
        while self.size > self.capacity:
            oldest, own = next(iter(self._kept.items()))
            self.size -= own.pop(next(iter(own)))[1]
            if not own:
                del self._kept[oldest]

    def drop(self, model_id: str) -> None:
        self.size -= sum(size for _, size in self._kept.pop(model_id, {}).values())


class Cache:
    """Least recently used first. The example models are not counted or evicted."""

    def __init__(self, capacity: int, *, evicts: bool) -> None:
        self.capacity = capacity
        self.size = 0
        self.answers = Answers(capacity // _ANSWERS_SHARE)
        self._evicts = evicts
        self._entries: OrderedDict[str, Entry] = OrderedDict()
        # `name`, `name@3` or `name@live` → the ID of a model that is in memory
        self._pointers: dict[str, str] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, reference: str) -> Entry | None:
        model_id = self._pointers.get(reference, reference)
        entry = self._entries.get(model_id)
        if entry is not None:
            self._entries.move_to_end(model_id)
        return entry

    def has_room(self, size: int) -> bool:
        return self._evicts or self.size + size <= self.capacity

    def put(self, entry: Entry) -> None:
        model_id = entry.model.model_id
        if model_id in self._entries:
            return
        self._entries[model_id] = entry
        if model_id not in EXAMPLE_IDS:
            self.size += entry.size
        while self._evicts and self.size > self.capacity:
            spared = (*EXAMPLE_IDS, model_id)
            oldest = next((key for key in self._entries if key not in spared), None)
            if oldest is None:
                break
            self.drop(oldest)

    def drop(self, model_id: str) -> None:
        entry = self._entries.pop(model_id, None)
        if entry is None:
            return
        self.size -= entry.size
        self.answers.drop(model_id)
        if entry.model.name:
            self._pointers = {key: to for key, to in self._pointers.items() if to != model_id}

    def point(self, reference: str, model_id: str | None) -> None:
        if model_id is not None and model_id != reference and model_id in self._entries:
            self._pointers[reference] = model_id
        else:
            self._pointers.pop(reference, None)

    def references(self, names: Container[str] | None = None) -> list[str]:
        """The pointers under these names or, without names, every pointer and ID."""
        if names is None:
            return [*self._pointers, *(key for key in self._entries if key not in EXAMPLE_IDS)]
        return [key for key in self._pointers if key.partition("@")[0] in names]
