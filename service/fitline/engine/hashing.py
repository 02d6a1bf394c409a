"""Integer hashes that are the same on every machine, however the rows are partitioned."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fitline.engine.blocks import Block, dense_positions
from fitline.engine.linalg import Indices, Vector

Hashes = NDArray[np.uint64]
_MODULUS = 2**64


def scramble(values: Hashes) -> Hashes:
    """The finaliser of SplitMix64: a bijection in which every bit affects every other."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def lottery(numbers: Indices, seed: int, purpose: str) -> Hashes:
    """A random ticket for each row number; distinct numbers get distinct tickets."""
    start = np.uint64(_key(f"{purpose} {seed}"))
    return scramble(numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + start)


def _key(text: str) -> int:
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little") | 1


def _bits(values: Vector) -> Hashes:
    # Round numbers differ only in their top bits, which a multiplication would lose.
    bits = values.view(np.uint64)
    return bits ^ (bits >> np.uint64(32))


@dataclass(frozen=True)
class Fingerprint:
    """Sums of row hashes, so that two fingerprints add up to that of all their rows."""

    rows: int = 0  # of the design, the target and the weights, in any row order
    target: int = 0  # of the target and the weights, in any row order
    target_in_place: int = 0  # the same, tied to the row numbers

    def __add__(self, other: "Fingerprint") -> "Fingerprint":
        return Fingerprint(
            (self.rows + other.rows) % _MODULUS,
            (self.target + other.target) % _MODULUS,
            (self.target_in_place + other.target_in_place) % _MODULUS,
        )


class FingerprintPass:
    """Keyed by column name, so a column of zeros can be added without changing the result."""

    def __init__(self, column_names: Sequence[str]) -> None:
        self.keys = np.array([_key(name) for name in column_names], dtype=np.uint64)
        self.fingerprint = Fingerprint()

    def add(self, block: Block) -> None:
        target = _bits(block.y + 0.0) * np.uint64(_key("target"))
        if block.weights is not None:
            target += (_bits(block.weights) - _bits(np.ones(1))) * np.uint64(_key("weight"))
        target = scramble(target)
        keys = self.keys[dense_positions(len(self.keys), block.wide)]
        rows = np.einsum("j,ji->i", keys, _bits(block.x.T)) + target
        if wide := block.wide:
            by_level = np.insert(self.keys[wide.start : wide.start + wide.width], 0, 0)
            rows += (by_level * _bits(np.ones(1)))[block.codes]
        in_place = target @ (2 * block.rows + 1).astype(np.uint64)
        self.fingerprint += Fingerprint(int(scramble(rows).sum()), int(target.sum()), int(in_place))

    def merge(self, later: Self) -> None:
        self.fingerprint += later.fingerprint
