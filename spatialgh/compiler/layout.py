"""All of a model's unknowns, laid out as one latent vector and one vector of outer parameters."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import sparse

from spatialgh.errors import InputError
from spatialgh.language.effects import ResolvedEffects
from spatialgh.language.expressions import Term
from spatialgh.language.networks import NeuralNetwork
from spatialgh.language.neural import NetworkOutput, Neural
from spatialgh.language.priors import OuterParameter, Parameter
from spatialgh.latent.blocks import Block
from spatialgh.latent.closed_form import RawCoefficients
from spatialgh.latent.matern.placed import PlacedMatern
from spatialgh.latent.protocol import LatentModel
from spatialgh.mesh import Mesh
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table

KRIGING_STEP = 0.25  # in the log of a range
ENSEMBLE = "ensemble"  # the key of the standard normal weights on the members' departures from their mean


@stored("layout")
@dataclass(frozen=True, eq=False)
class Layout:
    """The terms, as written and as resolved, by their keys.

    Expressions are linear in the joint vector: the latent values, the raw outer parameters, and a 1.
    """

    terms: dict[str, Term]
    resolved_terms: dict[str, Block | ResolvedEffects | NetworkOutput]
    private: dict[str, str] = field(default_factory=dict)  # by observed column; see `roles`
    reshaping: frozenset[str] = frozenset()
    networks: dict[str, NeuralNetwork] = field(default_factory=dict)

    @cached_property
    def blocks(self) -> dict[str, Block]:
        """The parts of the latent vector. A model without any gets one idle value."""
        blocks: dict[str, Any] = {
            key: Block(term.name, (RawCoefficients(len(term.labels)),)) if isinstance(term, ResolvedEffects) else term
            for key, term in self.resolved_terms.items()
            if isinstance(term, Block) or (isinstance(term, ResolvedEffects) and not term.outer)
        }
        members = max((network.members for network in self.networks.values()), default=1)
        if members > 1 or not blocks:
            key = ENSEMBLE if members > 1 else ""
            blocks[key] = Block(key, (RawCoefficients(members),))
        return blocks

    def outputs(self, network: str) -> list[str]:
        """Return the keys of a network's outputs, in its own order."""
        terms = self.resolved_terms.items()
        return [key for key, term in terms if isinstance(term, NetworkOutput) and term.network == network]

    def inputs(self, network: str, table: Table) -> np.ndarray:
        """Return a network's standardised inputs."""
        term = self.terms[self.outputs(network)[0]]
        assert isinstance(term, Neural)
        return self.networks[network].standardised(term.values(table))

    @cached_property
    def slices(self) -> dict[str, slice]:
        ends = np.cumsum([0, *(block.size for block in self.blocks.values())]).tolist()
        return {key: slice(*ends[index : index + 2]) for index, key in enumerate(self.blocks)}

    @property
    def size(self) -> int:
        return sum(block.size for block in self.blocks.values())

    def mask(self, keys: Collection[str]) -> np.ndarray:
        """Return where these terms are in the latent vector."""
        return np.concatenate([np.full(block.size, key in keys) for key, block in self.blocks.items()])

    @cached_property
    def held(self) -> np.ndarray:
        """The mask of the reshaping terms in the latent vector."""
        return self.mask(self.reshaping)

    def role(self, key: str) -> str:
        return "quadrature" if key in self.private.values() else "reshaping" if key in self.reshaping else "inner"

    @cached_property
    def outer(self) -> list[OuterParameter]:
        return [parameter for term in self.resolved_terms.values() for parameter in term.outer]

    @property
    def width(self) -> int:
        """The length of the joint vector."""
        return self.size + len(self.outer) + 1

    def start(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the latent values and raw outer parameters that a fit starts from."""
        latent = np.zeros(self.size)
        for key, term in self.resolved_terms.items():
            if isinstance(term, ResolvedEffects) and not term.outer:
                latent[self.slices[key]] = term.start
        return latent, np.array([parameter.start for parameter in self.outer])

    def value(self, parameter: Parameter, raw: np.ndarray) -> float:
        if isinstance(parameter, OuterParameter):
            return float(parameter.link.value(float(raw[self.outer.index(parameter)])))
        return parameter

    def values(self, model: LatentModel, raw: np.ndarray) -> list[float]:
        """Return the values of a latent model's parameters."""
        return [self.value(parameter, raw) for parameter in model.parameters]

    def raw_values(self, key: str) -> sparse.csr_array:
        """Return the matrix that picks a term's raw values from the joint vector."""
        if key in self.blocks:
            count, first = self.blocks[key].size, self.slices[key].start
        else:
            parameters = self.resolved_terms[key].outer
            count, first = len(parameters), self.size + self.outer.index(parameters[0])
        return sparse.eye_array(count, self.width, k=first, format="csr")

    def coefficients(self, key: str) -> sparse.csr_array:
        """Return the matrix that gives an unbounded effect's coefficients, in the data's units.

        An intercept's raw value stands for its sum with the slopes at the covariates' means, which
        keeps its prior sound and the fit well conditioned.
        """
        term = self.resolved_terms[key]
        assert isinstance(term, ResolvedEffects)
        matrix = sparse.diags_array(term.scale) @ self.raw_values(key) + self.constants(term.shift)
        for other, slopes in self.resolved_terms.items():
            if isinstance(slopes, ResolvedEffects) and slopes.centred_by == key and slopes.means is not None:
                matrix = matrix - sparse.csr_array(slopes.means[None]) @ self.coefficients(other)
        return sparse.csr_array(matrix)

    def constants(self, values: np.ndarray) -> sparse.csr_array:
        parts = (values, np.full(len(values), self.width - 1), np.arange(len(values) + 1))
        return sparse.csr_array(parts, shape=(len(values), self.width))

    def lookup(self, term: Term) -> Block | ResolvedEffects | NetworkOutput:
        if isinstance(term, Neural) and term.key not in self.resolved_terms and self.outputs(term.network):
            names = ", ".join(repr(key.partition("/")[2]) for key in self.outputs(term.network))
            raise InputError(f"The model uses other outputs of {term!r}. Index it with one of {names}.")
        if term.key not in self.resolved_terms:
            raise InputError(f"{term!r} is not a term of this model. Use the object that the model was built with.")
        return self.resolved_terms[term.key]

    def with_models(self, models: dict[str, LatentModel]) -> Layout:
        """Return the layout with these in place of the last factors of some blocks."""
        changed = {
            key: replace(self.blocks[key], factors=(*self.blocks[key].factors[:-1], model))
            for key, model in models.items()
        }
        return self.with_blocks(changed)

    def with_blocks(self, blocks: dict[str, Block]) -> Layout:
        return replace(self, resolved_terms=self.resolved_terms | blocks) if blocks else self

    def on_meshes(self, meshes: dict[str, Mesh]) -> Layout:
        """Return the layout with the fields of these keys on other meshes."""
        fields = ((key, self.blocks[key].field, mesh) for key, mesh in meshes.items())
        return self.with_models({key: replace(f, mesh=mesh) for key, f, mesh in fields if f and f.mesh is not mesh})

    @cached_property
    def placed(self) -> dict[str, PlacedMatern]:
        """The fields that are computed at their places, by their terms' keys."""
        return {key: block.field for key, block in self.blocks.items() if isinstance(block.field, PlacedMatern)}

    def kriging_near(self, centre: np.ndarray) -> Callable[[np.ndarray], Layout]:
        """Return a function from raw outer parameters to the layout whose placed fields krige with about those.

        Each range, and each rho that kriging needs, is rounded to a lattice through `centre`, so that a few designs
        serve a whole posterior. The rest matter less for the weights, and stay at `centre`.
        """
        moving = [parameter for model in self.placed.values() for parameter in model.kriging_parameters]
        varies = np.array([parameter in moving for parameter in self.outer])

        @cache
        def at(steps: tuple[float, ...]) -> Layout:
            raw = centre + KRIGING_STEP * np.array(steps)
            return self.with_models({key: f.kriging_with(self.values(f, raw)) for key, f in self.placed.items()})

        return lambda raw: at(tuple(np.round((raw - centre) / KRIGING_STEP) * varies + 0.0))

    @property
    def heavy_tailed(self) -> dict[str, LatentModel]:
        """The latent models whose priors a fit reweights, by their terms' keys."""
        alone = {key: block.factors[0] for key, block in self.blocks.items() if len(block.factors) == 1}
        return {key: model for key, model in alone.items() if model.heavy_tailed}

    def extended(self, terms: list[Term], table: Table) -> tuple[Layout, np.ndarray]:
        """Return the layout with the new groups and times that `terms` have in `table`, and where this one's are."""
        resolved, places = dict(self.resolved_terms), {key: np.arange(block.size) for key, block in self.blocks.items()}
        for term in terms:
            if isinstance(block := self.lookup(term), Block):
                resolved[term.key], places[term.key] = block.extended(table)
        layout = self if resolved == self.resolved_terms else replace(self, resolved_terms=resolved)
        return layout, np.concatenate([layout.slices[key].start + index for key, index in places.items()])
