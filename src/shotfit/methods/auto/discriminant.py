"""A shrunk linear discriminant, and its leave-one-out scores in closed form."""

import torch
from torch import Tensor

_CHUNK = 4096
_SHRINKAGE = 0.3  # the ridge, in mean squared distances of a row from its class's mean


class Discriminant:
    """Scores a row by how far it lies towards each class, once within-class variation is whitened.

    Class directions have unit length there, so that a class with few images, whose mean is noisy
    and far out, is at no disadvantage. A class's own mean scores about 1.
    """

    def __init__(
        self, rows: Tensor, targets: Tensor, emphasis: Tensor, weights: Tensor | None = None
    ) -> None:
        """Features are multiplied by `emphasis`, so the ridge damps the emphasised ones less."""
        weights = torch.ones(len(rows)) if weights is None else weights
        self.counts = targets.bincount(weights)
        # With fewer rows than features, all the work fits in the space that the rows span.
        is_wide = len(rows) < rows.shape[1]
        self._emphasis = emphasis
        self._basis = torch.linalg.qr((rows * emphasis).T).Q if is_wide else None
        chunks = list(
            zip(*(x.split(_CHUNK) for x in (rows, targets, weights[:, None])), strict=True)
        )
        sums = rows.new_zeros(len(self.counts), rows.shape[1])
        for some, classes, shares in chunks:
            sums.index_add_(0, classes, some * shares)
        means = self._reduced(sums / self.counts[:, None])
        scatter = rows.new_zeros(means.shape[1], means.shape[1])
        for some, classes, shares in chunks:
            residuals = (self._reduced(some) - means[classes]) * shares.sqrt()
            scatter.addmm_(residuals.T, residuals)
        self.ridge = _SHRINKAGE * float(scatter.trace() / weights.sum()) + 1e-3
        scatter.diagonal().add_(self.ridge)
        self._root = torch.linalg.cholesky(scatter)
        self._means = self._whitened(means)
        self._centre = self._means.mean(0)
        self._offsets = self._means - self._centre
        self._squares = self._offsets.square().sum(1)

    def linear(self) -> tuple[Tensor, Tensor]:
        """The weight and bias that give the scores."""
        directions = self._offsets / _divisors(self._squares)[:, None]
        weight = torch.linalg.solve_triangular(self._root, directions, upper=False, left=False)
        weight = weight if self._basis is None else weight @ self._basis.T
        return weight * self._emphasis, -directions @ self._centre

    def left_out(self, pictures: list[Tensor], targets: list[int]) -> Tensor:
        """Each picture's scores from a fit without it. Its rows begin with the plain view."""
        whitened = self._whitened(self._reduced(torch.cat(pictures)))
        parts = whitened.split([len(rows) for rows in pictures])
        return torch.stack([self._without(*pair) for pair in zip(parts, targets, strict=True)])

    def _without(self, rows: Tensor, target: int) -> Tensor:
        count, residuals = self.counts[target], rows - self._means[target]
        # The class's mean falls by `shift`, and each offset gains a multiple of that. The new
        # offsets are not formed: with many classes, a copy for each picture takes gigabytes.
        shift = residuals.sum(0) / (count - len(rows))
        multiples = torch.full_like(self._squares, 1 / len(self._means))
        multiples[target] -= 1
        query = rows[0] - self._centre + shift / len(self._means)
        vectors = torch.cat([residuals, query[None], shift[None]])
        dots = self._offsets @ vectors.T + multiples[:, None] * (vectors @ shift)
        seen, products, along = dots[:, :-2], dots[:, -2], dots[:, -1]
        squares = self._squares + multiples * (2 * along - multiples * shift.square().sum())
        # Removing the rows changes the scatter by a low rank, which Woodbury's identity undoes.
        inner = torch.eye(len(rows)) - 1 / count - residuals @ residuals.T
        undone = torch.linalg.solve(inner, seen.T).T
        products = products + undone @ (residuals @ query)
        scores: Tensor = products / _divisors(squares + (undone * seen).sum(1))
        return scores

    def _reduced(self, rows: Tensor) -> Tensor:
        rows = rows * self._emphasis
        return rows if self._basis is None else rows @ self._basis

    def _whitened(self, rows: Tensor) -> Tensor:
        result: Tensor = torch.linalg.solve_triangular(self._root.T, rows, upper=True, left=False)
        return result


def _divisors(squared_lengths: Tensor) -> Tensor:
    lengths = squared_lengths.clamp(min=1e-8).sqrt()
    return lengths * lengths.mean()
