"""Neural surfaces: one network of place and covariates gives every component, and the fields smooth what it leaves.

Each member of the ensemble trains without one fold of the stations. A station's residual is taken from the member
that did not see it, so the fields and the station-level terms are as uncertain as a new place is.
"""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd

from spatialgh.climate.spatial.network import StationNetwork
from spatialgh.climate.spatial.smoothing import Components
from spatialgh.errors import InputError
from spatialgh.language import networks
from spatialgh.language.neural import Neural, Spherical
from spatialgh.neural.descent import Part
from spatialgh.neural.minibatch import Trainer
from spatialgh.neural.schedule import Training
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table

FEWEST_STATIONS = 20
TRAINING = Training(members=5, batch_size=64, weight_decay=1.0)
CHANCE = 3.0  # a gain in log likelihood that luck can bring
RESIDUAL_VARIANCE = 0.5  # of a component. It keeps a long record from counting for much more than a short one.


@stored("neural_trend")
@dataclass(frozen=True, eq=False)
class NeuralTrend:
    """A trained ensemble. `held_out` has each station's components, from the member that did not see it."""

    term: Neural
    ensemble: networks.NeuralNetwork
    held_out: np.ndarray

    @classmethod
    def fit(cls, network: StationNetwork, components: Components) -> NeuralTrend:
        count, size = components.information_vector.shape
        if count < FEWEST_STATIONS:
            raise InputError(f"Neural surfaces need at least {FEWEST_STATIONS} stations, and {count} can be fitted.")
        folds, rng = TRAINING.members, np.random.default_rng(0)
        term, table = trend_term(network), Table(network.standardised(network.stations))
        untrained, fold_of = term.untrained(table), rng.permutation(count) % folds
        inputs, drift = untrained.standardised(term.values(table)), network.drift
        precision, vector = components.discounted(np.full(size, RESIDUAL_VARIANCE))
        estimates = np.linalg.solve(precision + np.eye(size) / 10, vector[..., None])[..., 0]

        def held_out(ensemble: networks.NeuralNetwork) -> np.ndarray:
            return ensemble.outputs(inputs)[fold_of, :, np.arange(count)]

        def judge(trained: list[networks.NeuralNetwork], _: Any) -> tuple[float, None]:
            return -_usefulness(held_out(trained[0]), estimates, drift)[0].mean(), None

        rows = np.array([np.resize(np.flatnonzero(fold_of != fold), count - count // folds) for fold in range(folds)])
        trainer = Trainer({term: (untrained, size)}, TRAINING, rng)
        (ensemble,) = trainer.train([Part(_loss, [inputs], (precision, vector), rows)], judge)
        shares = _usefulness(held_out(ensemble), estimates, drift)[1].astype(np.float32)
        *hidden, output = ensemble.layers
        ensemble = ensemble._replace(layers=[*hidden, tuple(shares * array for array in output)])
        return cls(term, ensemble, held_out(ensemble))

    def at(self, network: StationNetwork, places: pd.DataFrame) -> np.ndarray:
        """Return the members' mean of the (places, components) values."""
        values = self.term.values(Table(network.standardised(places)))
        return self.ensemble.outputs(self.ensemble.standardised(values)).mean(0).T


def _usefulness(predicted: np.ndarray, estimates: np.ndarray, drift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each component's gain in log score over a linear fit, and the share of its prediction to keep.

    Most components are noise to a network. They get neither a say in when to stop, nor a share.
    """
    x, y = (values - drift @ np.linalg.lstsq(drift, values)[0] for values in (predicted, estimates))
    slopes = np.maximum((x * y).sum(0), 0) / ((x * x).sum(0) + 1e-12)
    gains = -np.log(((y - slopes * x) ** 2).sum(0) / (y * y).sum(0)) / 2
    clear = np.maximum(gains - CHANCE / len(y), 0)
    return clear, np.minimum(slopes, 1.5) * clear / (gains + 1e-12)


def trend_term(network: StationNetwork) -> Neural:
    """Return the network's term. Its waves are long, since detail is the fields' job."""
    covariates = network.standardised(network.stations[:0]).columns[2:]
    return Neural([Spherical(shortest=20 * network.shortest_range_km, count=4), *covariates])


def _loss(outputs: Any, _: Any, data: Any, __: Any) -> Any:
    precision, vector = data
    return jnp.vecdot(outputs[0], jnp.matvec(precision, outputs[0]) / 2 - vector) / vector.shape[1]
