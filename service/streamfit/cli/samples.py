"""Streams for the demo: simulated house sales, and the regression data sets that River ships."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamfit.errors import UsageError, nearest

Row = dict[str, Any]
HOUSES = "price ~ size + bedrooms + floors + age"
DATASETS = {
    "AirlinePassengers": "passengers ~ year + C(month(month))",
    "ChickWeights": "weight ~ time * C(diet)",
    "TrumpApproval": "five_thirty_eight ~ gallup + ipsos + morning_consult + rasmussen + you_gov",
    "WaterFlow": "flow ~ periodic(hour(Time), 24, 2)",
}
_MARKETS = ((40, 2.1, 12, 9, -0.9), (10, 3.0, 4, 9, -2.2))  # thousands: a base, and for each m², room, floor and year
_ONE_TYPO_IN = 2500


def houses(shift_every: int) -> Iterator[Row]:
    """Sales without end. The market shifts after every so many, and now and then a size is mistyped."""
    random = np.random.default_rng(0)
    for sale in itertools.count():
        size = round(random.lognormal(4.7, 0.33), 1)
        bedrooms, floors = max(1, round(size / 38 + random.normal(0, 0.7))), int(random.integers(1, 4))
        age = int(random.integers(0, 80))
        price = np.dot(_MARKETS[sale // shift_every % 2], (1, size, bedrooms, floors, age)) + random.normal(0, 12)
        written = f"{size} m²" if sale % _ONE_TYPO_IN == _ONE_TYPO_IN // 2 else size
        yield {
            "id": sale,
            "size": written,
            "bedrooms": bedrooms,
            "floors": floors,
            "age": age,
            "price": round(float(price), 1),
        }


def dataset(name: str) -> tuple[str, Iterator[Row]]:
    """A data set's formula and rows."""
    from river import datasets

    spelled = {known.casefold(): known for known in DATASETS}.get(name.casefold().replace("_", "").replace("-", ""))
    if not spelled:
        raise UsageError(f"--dataset: expected one of {', '.join(DATASETS)}.{nearest(name, DATASETS)}")
    formula = DATASETS[spelled]
    rows = ({**x, formula.split()[0]: y} for x, y in getattr(datasets, spelled)())
    return formula, ({"year": row["month"].year, **row} if "month" in row else row for row in rows)
