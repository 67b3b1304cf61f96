"""Telling the Zarr stores that we wrote from all others. Replacing a store deletes all that its folder holds."""

import hashlib
import json
import re
from pathlib import Path

SEAL = "spatialgh_seal"  # the attribute that holds a digest of the store as we left it
METADATA = "zarr.json"
MASKS = {"computed", "distance", "extrapolated", "station_lat", "station_lon"}  # in every climatology and weather

# Release 0.4.0 sealed nothing. These are the attributes and the arrays of its climatologies and of its weather.
_PLACES = "lon|lat|x|y|elevation|inside_mask|station_id|station_name"
_UNSEALED = {
    frozenset({"Conventions", "quantity", "target", "years", "marginal", "comment"}): (
        "variable|probability|below|above|parameter|draw|dayofyear|month|season|period|quantile_draws"
        "|((quantile|mean)(_change|_trend)?|below|above|parameter)_(mean|sd)"
    ),
    frozenset({"Conventions", "title", "comment"}): "member|time|tmax|tmin|tmean|range",
}


def is_store(folder: Path) -> bool:
    """Whether a folder is a Zarr group or array, of either version of the format."""
    return any((folder / name).is_file() for name in (METADATA, ".zgroup", ".zarray"))


def seal(store: Path) -> None:
    """Mark a finished store as ours, in a way that any later addition breaks."""
    metadata = json.loads((store / METADATA).read_bytes())
    attributes = metadata.setdefault("attributes", {})
    attributes[SEAL] = _digest(store, attributes)
    (store / METADATA).write_text(json.dumps(metadata, indent=2), "utf-8")


def is_untouched(store: Path) -> bool:
    """Whether we wrote this store, and it holds nothing else."""
    try:
        metadata = json.loads((store / METADATA).read_bytes())
        attributes = metadata["attributes"]
        if SEAL in attributes:
            return attributes[SEAL] == _digest(store, attributes)
        return not metadata.get("consolidated_metadata") and _is_from_before_seals(store, set(attributes))
    except OSError, ValueError, KeyError, TypeError:
        return False


def _digest(store: Path, attributes: dict[str, object]) -> str:
    """It covers every name, all metadata and the chunks' sizes, so it needs no chunk to be read and survives a copy."""
    unsealed = {name: value for name, value in attributes.items() if name != SEAL}
    digest = hashlib.sha256(json.dumps(unsealed, sort_keys=True).encode())
    for name in sorted(path.relative_to(store).as_posix() for path in store.rglob("*")):
        path = store / name
        digest.update(name.encode(errors="replace") + b"\0")
        if path.is_file() and name != METADATA:
            digest.update(path.read_bytes() if path.name == METADATA else b"%d\0" % path.stat().st_size)
    return digest.hexdigest()


def _is_from_before_seals(store: Path, attributes: set[str]) -> bool:
    """A covariate other than elevation could as well be a user's addition, so a store with one is not recognised."""
    results = _UNSEALED.get(frozenset(attributes - {"coordinates"}))
    if results is None or not all((store / name / METADATA).is_file() for name in MASKS):
        return False
    arrays = "|".join([*MASKS, _PLACES, results])
    expected = re.compile(rf"zarr\.json|({arrays})(/zarr\.json|/c(/\d+)*)?")
    return all(expected.fullmatch(path.relative_to(store).as_posix()) for path in store.rglob("*"))
