"""Integer hashes that are the same on every machine, however the rows are partitioned."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fitline.engine.blocks import Block
from fitline.engine.linalg import Indices

Hashes = NDArray[np.uint64]
_MODULUS = 2**64
_ONE = np.float64(1).view(np.uint64)


def scramble(values: Hashes) -> Hashes:
    """The finaliser of SplitMix64: a bijection in which every bit affects every other."""
    mixed: Hashes = values ^ (values >> np.uint64(30))
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> 27
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> 31
    return mixed


def random_keys(numbers: Indices, seed: int, purpose: str) -> Hashes:
    """A pseudo-random key for each row number. No two numbers share one."""
    start = np.uint64(_key(f"{purpose} {seed}"))
    return scramble(numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + start)


@lru_cache(maxsize=64)
def _key(text: str) -> int:
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little") | 1


@dataclass(frozen=True)
class Fingerprint:
    """Of the target and the weights. Sums of row hashes, so two add up to that of all their rows.

    Together with the summary, which covers the features, it tells whether rows are the same.
    """

    any_order: int = 0
    in_place: int = 0  # tied to the row numbers

    @classmethod
    def of(cls, block: Block) -> "Fingerprint":
        hashes = scramble((block.y + 0.0).view(np.uint64) + np.uint64(_key("target")))
        if block.weights is not None:  # a weight of 1 changes nothing
            hashes = hashes + scramble(block.weights.view(np.uint64) - _ONE) * (hashes | 1)
        total, by_row = int(hashes.sum()), int(np.dot(hashes, block.rows.astype(np.uint64)))
        return cls(total, (total + 2 * by_row) % _MODULUS)

    @property
    def spelt(self) -> tuple[str, str]:
        return f"{self.any_order:016x}", f"{self.in_place:016x}"

    def __add__(self, other: "Fingerprint") -> "Fingerprint":
        any_order, in_place = self.any_order + other.any_order, self.in_place + other.in_place
        return Fingerprint(any_order % _MODULUS, in_place % _MODULUS)


class Fingerprinter:
    """The pass that finds a fingerprint."""

    def __init__(self) -> None:
        self.total = Fingerprint()

    def add(self, block: Block) -> None:
        self.total += Fingerprint.of(block)

    def merge(self, later: Self) -> None:
        self.total += later.total
