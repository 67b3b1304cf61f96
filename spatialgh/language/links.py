"""Links: maps from the real line onto the values that a parameter may take."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from spatialgh.language.expressions import Expression, apply
from spatialgh.language.operations import operate
from spatialgh.storage.kinds import stored

# The operation that undoes each link, and the link itself.
LINKS: dict[str, tuple[str | None, Any]] = {
    "identity": (None, lambda x: x),
    "log": ("exp", np.log),
    "softplus": ("softplus", lambda x: x + np.log(-np.expm1(-x))),
    "logit": ("sigmoid", special.logit),
    "probit": ("normal_cdf", special.ndtri),
    "cloglog": ("gumbel_cdf", lambda x: np.log(-np.log1p(-x))),
}


@stored("link")
@dataclass(frozen=True)
class Link:
    """A map from a raw number to a parameter's value: shift + scale * inverse_link(raw)."""

    name: str = "identity"
    shift: float = 0.0
    scale: float = 1.0

    @classmethod
    def onto(cls, constraint: Any) -> Link:
        """Return the usual link for a NumPyro constraint."""
        low = float(np.max(getattr(constraint, "lower_bound", -np.inf)))
        high = float(np.min(getattr(constraint, "upper_bound", np.inf)))
        if np.isfinite(low):
            return cls("logit", low, high - low) if np.isfinite(high) else cls("log", low)
        return cls("log", high, -1.0) if np.isfinite(high) else cls()

    def value(self, raw: Any) -> Any:
        """Return the value, as a NumPy array for a NumPy array or a number, else as a JAX array."""
        operation, plain = LINKS[self.name][0], isinstance(raw, np.ndarray | float)
        return self.shift + self.scale * (operate(operation, raw, plain=plain) if operation else raw)

    def slope(self, raw: float) -> float:
        """Return the derivative of `value`, for the links that `onto` gives."""
        unit = (self.value(raw) - self.shift) / self.scale
        return self.scale * {"identity": 1.0, "log": unit, "logit": unit * (1 - unit)}[self.name]

    def bend(self, raw: float) -> float:
        """Return the derivative of the log of `slope`."""
        return {"identity": 0.0, "log": 1.0, "logit": -np.tanh(raw / 2)}[self.name]

    def raw(self, value: float) -> float:
        """Return the raw number behind a value. It is NaN or infinite where the link cannot reach the value."""
        with np.errstate(all="ignore"):
            return float(LINKS[self.name][1]((np.float64(value) - self.shift) / self.scale))

    def inverse(self, values: np.ndarray) -> np.ndarray:
        """Return the raw numbers behind what `value` gave, even if rounding put them on an end of the link's range."""
        unit = (values - self.shift) / self.scale
        if self.name != "identity":
            unit = np.clip(unit, np.finfo(float).tiny, np.nextafter(1, 0) if self.name == "logit" else np.inf)
        return LINKS[self.name][1](unit)

    def expression(self, raw: Expression) -> Expression:
        operation = LINKS[self.name][0]
        value = apply(operation, raw) if operation else raw
        return value if (self.shift, self.scale) == (0, 1) else self.shift + self.scale * value
