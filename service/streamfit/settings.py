"""The settings of a model, checked once. `run`, `replay` and `Regressor` all take these."""

import math
import re
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from streamfit.errors import UsageError

_SECONDS = {"ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {"kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_WITH_UNITS = ("half_life", "key_ttl", "label_wait", "label_memory")
# Saved state means something else once one of these has changed.
_SHAPING = ("formula", "key", "id", "weight", "time", "half_life", "max_levels")


def setting(default: Any, metavar: str, description: str, *, choices: tuple[str, ...] = ()) -> Any:
    """A dataclass field that the command line offers as an option."""
    return field(default=default, metadata={"metavar": metavar, "help": description, "choices": choices})


def flag_of(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


class Span(NamedTuple):
    """A number of rows, or of seconds."""

    length: float
    timed: bool


def _doubt_about(number: str, unit: str, units: dict[str, float]) -> str:
    """What else a quantity could mean and how to say each, or nothing."""
    if units is _SECONDS and unit in ("M", "MS"):
        meant = "minutes, months or millions" if unit == "M" else "milliseconds or months"
        return f"could be {meant}. Write {number}{unit.lower()}, months in days (30d), or rows in full (1000000)."
    if units is _BYTES and unit.lower() in ("k", "m", "g", "ki", "mi", "gi"):
        return f"is not a whole unit. Write {number}{unit[0].upper()}B or {number}{unit[0].upper()}iB."
    if units is _BYTES and re.fullmatch("[KMG]i?b", unit):
        return f"could be bits or bytes. For bytes, write {number}{unit[:-1]}B."
    if units is _BYTES and not unit and 0 < float(number) < 1024:
        return f"needs a unit, such as {number}MB or {number}GB."
    return ""


def _quantity(name: str, value: Any, units: dict[str, float], example: str) -> tuple[float, bool]:
    match = re.fullmatch(r"(\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+) *([a-zA-Z]*)", str(value).strip())
    if match and units and (doubt := _doubt_about(match[1], match[2], units)):
        raise UsageError(f"{flag_of(name)}: {value} {doubt}")
    if not match or (match[2] and match[2].lower() not in units) or math.isinf(float(match[1])):
        raise UsageError(f"{flag_of(name)}: expected {example}, got {value!r}.")
    return float(match[1]) * units.get(match[2].lower(), 1), bool(match[2])


def span(name: str, value: Any) -> Span:
    return Span(*_quantity(name, value or 0, _SECONDS, "a number of rows, or a duration such as 30m or 7d"))


def seconds(name: str, value: Any) -> float:
    length, has_unit = _quantity(name, value or 0, _SECONDS, "a duration such as 90s, 30m or 7d")
    if length and not has_unit:
        raise UsageError(f"{flag_of(name)}: {value} needs a unit: one of {', '.join(_SECONDS)}.")
    return length


def _rate(name: str, value: Any) -> float | None:
    if value == "auto":
        return None
    rate = _quantity(name, value, {}, "auto or a positive number")[0]
    if rate == 0:
        raise UsageError(f"{flag_of(name)}: expected auto or a positive number, got {value!r}.")
    return rate


@dataclass(frozen=True)
class ModelSettings:
    formula: str
    optimizer: str = setting("sgd", "", "Gradient steps between refits.", choices=("sgd", "minibatch", "none"))
    learning_rate: str | float = setting("auto", "auto|NUMBER", "One rate below 2, or auto to blend several.")
    nonlinear: str = setting(
        "auto", "", "Learn the bends and interactions that the formula left out.", choices=("auto", "off")
    )
    level: float = setting(0.95, "SHARE", "The share of targets that the intervals should cover.")
    explain: bool = setting(False, "", "Add to each prediction what each term and each part gave.")
    batch_size: int = setting(32, "ROWS", "Rows in each mini-batch.")
    refit_every: int = setting(1000, "ROWS", "Most rows between refits; 0 never refits.")
    refit: str = setting("exact", "", "Normal equations or batch gradient descent.", choices=("exact", "gradient"))
    refit_rate: str | float = setting("auto", "auto|NUMBER", "Rate of batch gradient descent.")
    refit_iterations: int = setting(1000, "N", "Most iterations of batch gradient descent.")
    refit_tolerance: float = setting(1e-14, "SHARE", "Descent stops when the cost falls by less than this share.")
    ridge: float = setting(0.0, "LAMBDA", "Penalty on the squared coefficients, the intercept aside.")
    half_life: str | float | None = setting(None, "ROWS|DURATION", "Forget: a row's weight halves in this long.")
    on_drift: str = setting("report", "", "What to do when the errors jump.", choices=("report", "forget"))
    key: str | None = setting(None, "FIELD", "Keep one model for each value of this field.")
    max_keys: int = setting(100_000, "N", "Most keys in a partition.")
    key_ttl: str | None = setting(None, "DURATION", "Drop the model of a key that is silent for this long.")
    model_memory: str = setting(
        "2GB", "SIZE", "Memory for all of a worker's models; past it, no key or level is added."
    )
    max_levels: int = setting(256, "N", "Most levels of a categorical term in one model; later ones are pooled.")
    id: str = setting("id", "FIELD", "Field that joins a late label to its features.")
    label_wait: str = setting("24h", "DURATION", "How long a row waits for its label; 0 keeps none waiting.")
    label_memory: str = setting("1.5GB", "SIZE", "Memory for waiting rows, shared out among the partitions.")
    updates: bool = setting(False, "", "A later record with the same id replaces the row.")
    pass_: tuple[str, ...] = setting((), "FIELD", "Copy this field to the prediction. Repeatable.")
    weight: str | None = setting(None, "FIELD", "Field that holds each row's weight.")
    time: str | None = setting(None, "FIELD", "Field that holds each row's event time.")
    date_order: str | None = setting(
        None, "", "How to read 01/02/2024, or digits such as 2024030106.", choices=("dmy", "mdy", "ymd", "epoch")
    )
    missing: tuple[str, ...] = setting((), "MARKER", "One more value that means missing. Repeatable.")
    valid: tuple[str, ...] = setting((), "FIELD=LO..HI", "Reject rows outside this range. Repeatable.")
    outliers: str = setting("reject", "", "A row that would overturn the fit by itself.", choices=("reject", "keep"))
    clamp: bool = setting(True, "", "Serve a wildly outlying feature nearer to the range seen.")

    def __post_init__(self) -> None:
        for name, spec in self.__dataclass_fields__.items():
            choices, value = spec.metadata.get("choices"), getattr(self, name)
            if choices and value is not None and value not in choices:
                raise UsageError(f"{flag_of(name)}: expected one of {', '.join(choices)}, got {value!r}.")
        for least, names in (
            (1, ("batch_size", "refit_iterations", "max_keys", "max_levels")),
            (0, ("refit_every", "refit_tolerance", "ridge")),
        ):
            for name in names:
                if not least <= getattr(self, name) < 1e18:
                    raise UsageError(f"{flag_of(name)}: expected {least} or more, got {getattr(self, name)}.")
        if (self.step_rate or 0) >= 2:
            raise UsageError("--learning-rate: steps are normalised, so a rate of 2 or more diverges. Try 0.1 or auto.")
        if not 0 < self.level < 1:
            raise UsageError(f"--level: expected a share between 0 and 1, such as 0.95, got {self.level}.")
        if self.optimizer == "none" and not self.refit_every:
            raise UsageError("With --optimizer none and --refit-every 0 nothing would be learned.")
        if self.half_life is not None and not self.forgetting.length:
            raise UsageError("--half-life must be more than 0. Leave it out to forget nothing.")
        if self.key_ttl and not self.key:
            raise UsageError("--key-ttl needs --key.")
        _ = self.descent_rate, self.ranges, self.key_ttl_seconds, self.label_wait_seconds, self.label_memory_bytes
        if self.model_memory_bytes < 1e6:
            raise UsageError(f"--model-memory: expected 1MB or more, got {self.model_memory}.")

    @property
    def step_rate(self) -> float | None:
        return _rate("learning_rate", self.learning_rate)

    @property
    def descent_rate(self) -> float | None:
        return _rate("refit_rate", self.refit_rate)

    @property
    def forgetting(self) -> Span:
        return span("half_life", self.half_life)

    @property
    def key_ttl_seconds(self) -> float:
        return seconds("key_ttl", self.key_ttl)

    @property
    def label_wait_seconds(self) -> float:
        return seconds("label_wait", self.label_wait)

    @property
    def label_memory_bytes(self) -> int:
        return int(_quantity("label_memory", self.label_memory, _BYTES, "a size such as 500MB or 2GB")[0])

    @property
    def model_memory_bytes(self) -> int:
        return int(_quantity("model_memory", self.model_memory, _BYTES, "a size such as 500MB or 2GB")[0])

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        ranges = {}
        for text in self.valid:
            name, _, bounds = text.rpartition("=")
            try:
                low, high = bounds.split("..")
                ranges[name] = float(low or "-inf"), float(high or "inf")
            except ValueError:
                name = ""
            if not name or not ranges[name][0] <= ranges[name][1]:
                raise UsageError(f"--valid: expected FIELD=LO..HI, such as temp=-40..60 or price=0.., got {text!r}.")
        return ranges

    def stored(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "ModelSettings":
        values = dict(stored)
        for name in values.keys() & {"missing", "valid", "pass_"}:
            values[name] = (values[name],) if isinstance(values[name], str) else tuple(map(str, values[name]))
        if values.keys() >= set(_WITH_UNITS):  # format 1 stored them all, and took a unit in either case
            values |= {
                name: re.sub(r"(M|MS|[KMG]i?b)\s*$", lambda unit: unit[0].lower(), values[name])
                for name in _WITH_UNITS
                if isinstance(values[name], str)
            }
            if re.fullmatch(r"(?!0$)\d{1,3}|10[012]\d", str(values["label_memory"])):
                values["label_memory"] = f"{values['label_memory']}e-3kB"
        return cls(**values)

    def fingerprint(self) -> dict[str, Any]:
        """The settings that shape saved state."""
        shape = {name: getattr(self, name) for name in _SHAPING}
        length, timed = self.forgetting
        return shape | {"half_life": f"{length:.15g}{'s' if timed else ''}" if length else None}
