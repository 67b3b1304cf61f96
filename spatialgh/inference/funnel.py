"""The funnel in which a transformed field's level lies, and coordinates that straighten it.

The longer a field's range, the less the data say about the level that it varies around. Under a copula or a transform
that level is an outer parameter, so much of the posterior lies in a wide, low part that its heights do not show.
"""

from dataclasses import dataclass, replace

import numpy as np

from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.laplace.marginal import Evaluation
from spatialgh.inference.marginal_posterior import MarginalPosterior
from spatialgh.language.effects import Constant
from spatialgh.language.expressions import summands
from spatialgh.language.transformed import transforms

STEEPEST = 0.6  # the growth in the log of the width, for one posterior sd
WIDEST = 3.0  # that log, at most


@dataclass(frozen=True, eq=False)
class Funnel:
    """The marginal posterior in coordinates in which the level's spread does not depend on the other parameters.

    An offset d from `mode` has the part (score . d) `direction`, which is multiplied by about exp(slopes . d).
    """

    objective: MarginalPosterior
    mode: np.ndarray
    direction: np.ndarray
    score: np.ndarray
    slopes: np.ndarray

    @classmethod
    def of(cls, objective: MarginalPosterior, mode: Evaluation, covariance: np.ndarray) -> Funnel:
        """Measure the funnel by a second difference of the gradient. Where there is none, the coordinates stay raw."""
        layout, none = objective.resolved.layout, np.zeros(len(covariance))
        if (level := _level(objective.resolved)) is not None:
            given = [layout.outer.index(parameter) for block in layout.blocks.values() for parameter in block.outer]
            regression = np.linalg.solve(covariance[np.ix_(given, given)], covariance[given, level])
            direction = covariance[level] - regression @ covariance[given]
            direction /= np.sqrt(direction[level])
            score = np.linalg.solve(covariance, direction)
            if (above := objective.attempt(mode.outer + direction / 2)) and (
                below := objective.attempt(mode.outer - direction / 2)
            ):
                slopes = 2 * (above.gradient + below.gradient - 2 * mode.gradient)
                slopes -= (slopes @ direction) * score
                steepness = np.sqrt(slopes @ covariance @ slopes)
                return cls(objective, mode.outer, direction, score, slopes / max(steepness / STEEPEST, 1))
        return cls(objective, mode.outer, none, none, none)

    def raw(self, positions: np.ndarray) -> np.ndarray:
        """Return the raw outer parameters at some positions, which lie along the last axis."""
        stretch = ((positions - self.mode) @ self.score) * np.expm1(self._log_width(positions))
        return positions + np.multiply.outer(stretch, self.direction)

    def attempt(self, position: np.ndarray) -> Evaluation | None:
        point = self.objective.attempt(self.raw(position))
        return point and self.straightened(point, position)

    def straightened(self, point: Evaluation, position: np.ndarray) -> Evaluation:
        """Return an evaluation with the value and the gradient of these coordinates."""
        log_width, along = self._log_width(position), point.gradient @ self.direction
        slopes = self.slopes * (1 - (log_width / WIDEST) ** 2)
        by_width = 1 + along * np.exp(log_width) * ((position - self.mode) @ self.score)
        gradient = point.gradient + along * np.expm1(log_width) * self.score + by_width * slopes
        return replace(point, value=point.value + log_width, gradient=gradient)

    def _log_width(self, positions: np.ndarray) -> np.ndarray:
        return WIDEST * np.tanh((positions - self.mode) @ self.slopes / WIDEST)


def _level(resolved: ResolvedModel) -> int | None:
    """Return the number of the outer parameter that is the first transformed field's level, if there is one."""
    for observed in resolved.model.values():
        marginals = [observed] * bool(observed.copula) + [part.marginal for part in transforms(*observed.values())]
        for part in (part for marginal in marginals for part in summands(marginal.parameters[marginal.location])):
            if isinstance(part, Constant) and (outer := resolved.layout.resolved_terms[part.key].outer):
                return resolved.layout.outer.index(outer[0])
    return None
