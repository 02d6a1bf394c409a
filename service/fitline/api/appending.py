"""Appends that lose no rows, however many come at once and on whichever replicas."""

import asyncio
from functools import partial
from time import monotonic
from weakref import WeakValueDictionary

from fitline.api.making import Making
from fitline.api.tasks import append_body
from fitline.contract.models import EXAMPLE_IDS
from fitline.errors import ConflictError, UnavailableError
from fitline.model import Model
from fitline.registry.store import OvertakenError

MOST_TRIES = 100

# Only the store keeps rows from being lost. These spare it the races within one process.
_turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


async def append_to(reference: str, making: Making) -> Model:
    look_up = partial(making.patiently, partial(making.registry.latest, reference))
    base = await look_up()
    if base.name is None or base.model_id in EXAMPLE_IDS:
        return await making.make(partial(append_body, base, None))
    async with _turns.setdefault(base.name, asyncio.Lock()):
        deadline = monotonic() + making.limit.seconds
        for _ in range(MOST_TRIES):
            base = await look_up()
            try:
                return await _extend(base, making)
            except OvertakenError:
                # It may have been overtaken by its own earlier try.
                if earlier := await making.earlier():
                    return earlier
                if reference != base.name:
                    raise _not_newest(base) from None
            if monotonic() > deadline:
                break
    raise UnavailableError(
        "name_busy",
        f"Other requests kept adding versions of {base.name} first, so these rows were not "
        "appended. Send them again.",
    )


async def _extend(base: Model, making: Making) -> Model:
    assert base.name is not None
    newest = await making.patiently(partial(making.registry.latest, base.name))
    if newest.model_id != base.model_id:
        raise OvertakenError
    return await making.make(partial(append_body, base, base.name), parent=base.model_id)


def _not_newest(base: Model) -> ConflictError:
    return ConflictError(
        "not_newest",
        f"{base.name}@{base.version} is no longer the newest version, and a version built on it "
        f"would lack the later ones' rows. Append to `{base.name}` to add to the newest. To branch "
        "from this one, export it and import it under another name.",
    )
