"""Which values a file's own flags reject (section 3.5 of CF)."""

import re
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.errors import InputError, listed
from spatialgh.stations.contents import Note
from spatialgh.stations.conventions.values import attribute, texts

FLAG_ENDINGS = ("_qflag", "_qc", "_flag")

GOOD = re.compile(r"good|ok|okay|pass|passed|valid|validated|correct|accepted|approved|verified|reliable|plausible")
BAD = re.compile(
    r"bad|fail|fails|failed|failure|suspect|suspected|suspicious|doubtful|dubious|questionable|poor|wrong|incorrect"
    r"|errors?|erroneous|invalid|reject|rejected|discarded|outlier|spike|inconsistent|implausible|unreliable|fault"
    r"|faulty|nonfunctional|malfunction|stuck|flagged|unusable|problems?|outside|out"
)
# These tell where a value came from, or that nobody judged it.
NEUTRAL = re.compile(
    r"unknown|unchecked|untested|unverified|unvalidated|raw|original|provisional|preliminary|nominal|normal|none|blank"
    r"|estimated?|interpolated|filled|infilled|changed|adjusted|modified|edited|manual|automatic|measured|observed"
)
CHECKS, PASSES = {"check", "checks", "test", "tests", "screening"}, {"pass", "passed", "ok"}
NEGATION = re.compile(r"no|not|non|without")

type Verdict = Literal["good", "bad", "missing", "neutral", "unknown"]


def fails(flag: str) -> bool:
    """For a flag without stated meanings, in a table too: 0, a blank or no flag is a pass."""
    return flag.strip().lower() not in ("", "0", "0.0", "nan", "na", "false")


def _failed_checks(flag: xr.DataArray) -> np.ndarray:
    codes, distinct = pd.factorize(flag.to_numpy().ravel(), use_na_sentinel=False)
    labels = texts(xr.Variable("flag", distinct, encoding=flag.encoding))[0]
    return np.array([fails(label) for label in labels], bool)[codes].reshape(flag.shape)


def verdict(meaning: str) -> Verdict:
    """What one of the `flag_meanings` says of a value, judged by its whole words."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", meaning).lower())
    if words[-1:] == ["free"]:  # as in error_free
        words = ["no", *words[:-1]]
    if CHECKS & set(words) and PASSES & set(words):  # the other words of passed_spike_test only name the test
        words = [word for word in words if word.startswith("fail") or not BAD.fullmatch(word)]

    def first(pattern: re.Pattern[str]) -> int | None:
        return next((place for place, word in enumerate(words) if pattern.fullmatch(word)), None)

    negation, good, bad = first(NEGATION), first(GOOD), first(BAD)
    if "corrected" in words and negation is None:
        return "neutral"
    if bad is not None:
        return "good" if negation is not None and negation < bad else "bad"
    if good is not None and (negation is None or good < negation):
        return "good"
    if good is not None:
        return "neutral" if words[good] in ("validated", "verified", "approved") else "bad"
    if "missing" in words and negation is None:
        return "missing"
    if negation is not None and {"use", "usable"} & set(words):
        return "bad"
    return "neutral" if negation is not None or first(NEUTRAL) is not None else "unknown"


def flags_of(dataset: xr.Dataset, name: str) -> list[str]:
    """The variables that flag another: its ancillary variables that are flags, and those named after it."""
    ancillary = attribute(dataset[name], "ancillary_variables").split()
    named = [f"{name}{ending}" for ending in FLAG_ENDINGS]
    return [
        other
        for other in dict.fromkeys([*ancillary, *named])
        if other in dataset.variables
        and (other in named or "flag_meanings" in dataset[other].attrs or _declares_quality(dataset[other]))
    ]


def _declares_quality(flag: xr.DataArray) -> bool:
    last_word = str(flag.name).lower().rpartition("_")[2]
    return attribute(flag, "standard_name").endswith("quality_flag") or last_word in ("qc", "qflag", "quality")


def rejected(flag: xr.DataArray, source: str, notes: list[Note]) -> np.ndarray:
    """Where a flag rejects the value. One that tells of anything but quality rejects none."""
    where = f"{flag.name} in {source}"
    meanings = " ".join(np.ravel(flag.attrs.get("flag_meanings", "")).tolist()).replace(",", " ").split()
    if not meanings:
        notes.append(Note("These flags state no meanings, so only 0 or a blank was taken for a pass", where, True))
        return _failed_checks(flag)
    verdicts = [verdict(meaning) for meaning in meanings]
    of_quality = _declares_quality(flag)
    if not (of_quality or {"good", "bad"} & set(verdicts)):
        notes.append(Note("These flags do not tell of quality, and masked nothing", where, True))
        return np.zeros(flag.shape, bool)

    # A quality flag's other states, beside "good" or as bits that are set, are the names of checks that failed.
    strict = of_quality and ("good" in verdicts or "flag_masks" in flag.attrs)
    failed, conditions = np.zeros(flag.shape, bool), _conditions(flag, len(meanings), where)
    if "flag_masks" not in flag.attrs and (unlisted := _failed_checks(flag) & ~np.any(conditions, axis=0)).any():
        meanings, verdicts, conditions = [*meanings, "no listed code"], [*verdicts, "unknown"], [*conditions, unlisted]
    for meaning, judged, holds in zip(meanings, verdicts, conditions, strict=True):
        masks = judged in ("bad", "missing") or (judged == "unknown" and strict)
        if masks:
            failed |= holds
        if judged != "good" and holds.any():
            unclear = judged == "unknown"
            reason = f"Values were {'masked' if masks else 'kept'} under these flags{', of unclear meaning' * unclear}"
            notes.append(Note(reason, f"{meaning} ({where})", not unclear))
    return failed


def _conditions(flag: xr.DataArray, count: int, where: str) -> list[np.ndarray]:
    """Where each of the meanings holds."""
    codes, masks = (_entries(flag.attrs.get(name)) for name in ("flag_values", "flag_masks"))
    if {len(entries) for entries in (codes, masks) if entries} != {count}:
        raise InputError(
            f"{where} has {count} flag_meanings for the flag_values or flag_masks [{listed(codes or masks)}]. "
            "Mend these attributes, so that each meaning has one."
        )
    if flag.dtype.kind in "SUO":
        letters = np.reshape(texts(flag)[0], flag.shape)
        return [letters == str(code) for code in codes]
    values = flag.to_numpy()
    if flag.encoding.get("_Unsigned") == "true":  # which xarray applies to the values alone
        codes = [int(code) % 256 ** flag.encoding["dtype"].itemsize for code in codes]
    if flag.encoding.get("_FillValue") in codes:
        values = np.where(np.isnan(values), flag.encoding["_FillValue"], values)
    if not masks:
        return [values == float(code) for code in codes]
    known, bits = ~np.isnan(values), np.nan_to_num(values).astype(np.int64)
    if not codes:
        return [bits & int(mask) != 0 for mask in masks]
    return [known & (bits & int(mask) == int(code) & int(mask)) for mask, code in zip(masks, codes, strict=True)]


def _entries(given: Any) -> list[Any]:
    if isinstance(given, str):
        return [re.sub(r"(?<=\d)[bsL]$", "", entry) for entry in given.replace(",", " ").split()]
    return [] if given is None else np.ravel(given).tolist()
