"""Principal components regression: keeps the directions in which the features vary most."""

from fitline.engine.linalg import Matrix, Vector
from fitline.engine.solvers.components import ComponentRegression


class PrincipalComponents(ComponentRegression):
    def candidates(self) -> Vector:
        return self.counts_up_to(1000)

    def directions(self, count: int) -> Matrix:
        _, values, v = self.data.svd
        return v[:, :count] / values[:count]
