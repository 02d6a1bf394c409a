"""The models in memory. Only the event loop touches them, so there are no locks."""

from collections import OrderedDict
from collections.abc import Container

from fitline.contract.models import EXAMPLE_IDS
from fitline.registry.entry import Entry


class Cache:
    """Least recently used first. The example models are not counted or evicted."""

    def __init__(self, capacity: int, *, evicts: bool) -> None:
        self.capacity = capacity
        self.size = 0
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
