"""The normal equations of the effects. The largest factor is eliminated exactly, which leaves its
Schur complement: a sparse, singular system in the levels of the others."""

from collections.abc import Callable
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from fitline.engine.absorb.panel import Panel, spans
from fitline.engine.levels import cross_table
from fitline.engine.linalg import Matrix, Vector
from fitline.errors import InvalidError
from fitline.parallel import in_threads

TOLERANCE = 1e-12
MOST_ITERATIONS = 10_000
# A system this small is inverted, which also gives its rank.
MOST_INVERTED = 1_000
# A well-mixed panel needs about ten. Any other is worth the work of forming its system.
_FIRST_ITERATIONS = 30
# A step is about 1 over an eigenvalue, so a long one shows parts that few rows join.
_LONG_STEP = 8.0
_MOST_FORMING, _MOST_FACTORING, _MOST_FILL = 4e7, 2e10, 3e7
# Beside a diagonal of 1, an eigenvalue below this is rounding.
_ZERO = 1e-11
# Rounding can stop the iterations this far above the tolerance, after which they diverge.
_STALLED = 100.0

Operator = Callable[[Matrix], Matrix]


class Schur:
    """Matrices have a row for each level, and a column for each right-hand side."""

    def __init__(self, panel: Panel) -> None:
        self.first = first = int(np.argmax(panel.sizes))
        self.rest = rest = [k for k in range(len(panel.sizes)) if k != first]
        self.spans = spans([panel.sizes[k] for k in rest])
        self.shares = 1 / panel.totals[first][:, None]
        self.totals = np.concatenate([np.zeros(0), *(panel.totals[k] for k in rest)])
        self.size = len(self.totals)

        def table(pair: tuple[int, int]) -> sparse.csr_array | Matrix:
            (a, height), (b, width) = ((panel.codes[k], panel.sizes[k]) for k in pair)
            if height * width > 2 * len(panel):
                return cross_table(a, height, b, width, panel.weights)
            cells = np.bincount(a * width + b, panel.weights, height * width)
            return cells.astype(np.float64).reshape(height, width)

        pairs = list(combinations([first, *rest], 2))
        made = in_threads(table, pairs, len(panel) * len(pairs))
        self.tables = dict(zip(pairs, made, strict=True))
        self._links = [self.tables[first, k] for k in rest]
        self._preconditioner: Operator | None = None
        self._system: sparse.csr_array | None = None  # once formed, if that made it smaller

    def averaged(self, values: Matrix) -> Matrix:
        """From values for the other factors' levels to their mean in each level of the first."""
        parts = (link @ values[span] for link, span in zip(self._links, self.spans, strict=True))
        total: Matrix = next(parts) if self.rest else np.zeros((len(self.shares), values.shape[1]))
        for part in parts:
            total += part
        total *= self.shares
        return total

    def spread(self, values: Matrix) -> Matrix:
        """From values for the first factor's levels to their sums in each level of the others."""
        return np.vstack([link.T @ values for link in self._links])

    def times(self, values: Matrix) -> Matrix:
        if self._system is not None:
            roots = np.sqrt(self.totals)[:, None]
            return np.asarray(roots * (self._system @ (roots * values)))
        return np.asarray(self._among_rest @ values - self.spread(self.averaged(values)))

    @cached_property
    def _among_rest(self) -> sparse.csr_array:
        def part(a: int, b: int, span: slice) -> sparse.sparray:
            if a == b:
                return sparse.diags_array(self.totals[span])
            return sparse.csr_array(self.tables[a, b] if a < b else self.tables[b, a].T)

        rows = zip(self.rest, self.spans, strict=True)
        parts = [[part(a, b, span) for b in self.rest] for a, span in rows]
        return sparse.csr_array(sparse.block_array(parts))

    @cached_property
    def _joined_links(self) -> sparse.csr_array:
        return sparse.csr_array(sparse.hstack([*map(sparse.csr_array, self._links)]))

    def _formed(self) -> sparse.csr_array:
        """Scaled by the levels' weights, so that its diagonal is at most 1."""
        scale = sparse.diags_array(self.totals**-0.5)
        links = sparse.diags_array(np.sqrt(self.shares[:, 0])) @ self._joined_links @ scale
        links = _dense_if_full(links) if self.size <= MOST_INVERTED else links
        return sparse.csr_array(scale @ self._among_rest @ scale - links.T @ links)

    @cached_property
    def inverse_root(self) -> Matrix | None:
        """Of a small system: U, with a column for each unit of rank, where U·Uᵀ inverts it."""
        if self.size > MOST_INVERTED:
            return None
        if self.size == 0:
            return np.zeros((0, 0))
        values, vectors = linalg.eigh(self._formed().toarray(), driver="evd")
        real = values > _ZERO
        return np.asarray(vectors[:, real] / np.sqrt(np.outer(self.totals, values[real])))

    @property
    def is_well_mixed(self) -> bool:
        """Whether the system is near its diagonal, as far as the solves so far show."""
        if (root := self.inverse_root) is None:
            return self._preconditioner is None
        return bool((self.totals @ np.square(root)).max(initial=0.0) <= _LONG_STEP)

    def solve(self, right: Matrix, allowed: Vector) -> Matrix:
        """Until each column's residual, over the roots of the weights, is as short as `allowed`."""
        if (root := self.inverse_root) is not None:
            self._preconditioner = lambda values: root @ (root.T @ values)
        if self._preconditioner is None:
            found = self._iterate(right, allowed, _over(self.totals), _FIRST_ITERATIONS, _LONG_STEP)
            if found is not None:
                return found
            self._preconditioner = self._for_hard_system()
        if (found := self._iterate(right, allowed, self._preconditioner, MOST_ITERATIONS)) is None:
            raise InvalidError(
                "effects_not_converged",
                f"The absorbed effects did not converge in {MOST_ITERATIONS:,} iterations, so "
                "there is no fit. Few rows link the levels of one factor to those of another, or "
                "the weights are very uneven. Absorb fewer factors, or coarser ones.",
            )
        return found

    def _iterate(
        self,
        right: Matrix,
        allowed: Vector,
        precondition: Operator,
        most: int,
        longest: float = np.inf,
    ) -> Matrix | None:
        """Preconditioned conjugate gradients, on the columns that have not yet converged. None
        after `most` iterations, or at a step past `longest`."""
        best, found, direction = (np.zeros_like(right) for _ in range(3))
        live, residual = np.arange(len(allowed)), right.copy()
        least, before = np.full(len(allowed), np.inf), np.ones(len(allowed))
        for _ in range(most + 1):
            scaled = precondition(residual)
            size = np.einsum("ij,ij->j", residual, scaled)
            better = np.abs(size) < least[live]
            best[:, live[better]], least[live[better]] = found[:, better], np.abs(size[better])
            stalled = (least[live] <= (_STALLED * allowed[live]) ** 2) & (size > 1e3 * least[live])
            going = ~(stalled | (least[live] <= allowed[live] ** 2))
            if not going.any():
                return best
            direction = scaled + direction * (size / before)
            live, before = live[going], size[going]
            found, residual, direction = (a[:, going] for a in (found, residual, direction))
            image = self.times(direction)
            curvature = np.einsum("ij,ij->j", direction, image)
            step = before / np.where(curvature > 0, curvature, np.inf)
            if step.max() > longest:
                return None
            found += direction * step
            residual -= image * step
        return best if (least <= (_STALLED * allowed) ** 2).all() else None

    def _for_hard_system(self) -> Operator:
        links = self._joined_links
        if np.square(np.diff(links.indptr), dtype=np.float64).sum() > _MOST_FORMING:
            return self._by_diagonal()
        system = self._formed()
        self._system = system if system.nnz < 2 * links.nnz else None
        return self._factored(system) or self._by_diagonal()

    def _by_diagonal(self) -> Operator:
        diagonal = self.totals - self._joined_links.power(2).T @ self.shares[:, 0]
        return _over(np.where(diagonal > _ZERO * self.totals, diagonal, self.totals))

    def _factored(self, system: sparse.csr_array) -> Operator | None:
        """None unless the system is thin."""
        # Levels that meet most others, such as years, go last, where they cause no fill.
        busy = np.diff(system.indptr) > 10 * np.sqrt(self.size)
        quiet = np.flatnonzero(~busy)
        if len(quiet) == 0:
            return None
        band = reverse_cuthill_mckee(system[quiet][:, quiet], symmetric_mode=True)
        order = np.concatenate([quiet[band], np.flatnonzero(busy)])
        system = system[order][:, order]
        ridged = sparse.csc_array(system + _ZERO * sparse.eye_array(self.size))
        # The factor stays inside the envelope, so its cost is known before it is paid.
        reach = np.minimum.reduceat(ridged.indices, ridged.indptr[:-1])
        widths = np.cumsum(np.bincount(reach, minlength=self.size) - 1.0)
        if widths.sum() > _MOST_FILL or widths @ widths > _MOST_FACTORING:
            return None
        factor = splu(ridged, "NATURAL", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
        scale = self.totals[order, None] ** -0.5

        def solve(values: Matrix) -> Matrix:
            # The product between the two solves removes what the ridge made of the null space.
            solved = np.empty_like(values)
            solved[order] = scale * factor.solve(system @ factor.solve(scale * values[order]))
            return solved

        return solve


def _over(diagonal: Vector) -> Operator:
    return lambda values: values / diagonal[:, None]


def _dense_if_full(table: sparse.csr_array) -> sparse.csr_array | Matrix:
    return table.toarray() if 8 * table.nnz > table.shape[0] * table.shape[1] else table
