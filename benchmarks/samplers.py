"""The default sampler for probit, logit and the linear model, against every peer."""

from collections.abc import Iterator, Sequence
from statistics import geometric_mean

from benchmarks.measuring import RATE, Row
from benchmarks.peers import Length, installed
from benchmarks.racing import SIGMA_PRIOR, Case, race
from benchmarks.workloads import table

NUTS = ("NumPyro diagonal", "NumPyro dense", "nutpie diagonal", "nutpie low-rank")
# The target, and the length of the peers' chains.
TABLES = {
    "small": (10, Length(400, 1000, chains=4)),
    "mid": (12, Length(400, 500)),
    "rare": (6, Length(400, 500)),
    "wide": (3, Length(400, 1000)),
    "separated": (3, Length(400, 1000)),
    "tall": (30, Length(150, 125)),
}


def entrants(name: str) -> Sequence[str]:
    """On the longest table, the others would take minutes."""
    if name == "tall":
        return "NumPyro dense", "nutpie low-rank"
    return installed([*NUTS, "bayesm", "MCMCpack"])


def measure(quick: bool) -> Iterator[Row]:
    rows = []
    for name in ["small"] if quick else TABLES:
        data, (target, length) = table(name, quick), TABLES[name]
        for link in ("probit", "logit"):
            options = {"family": link}
            case = Case(f"{name}, {link}", link, data, options, entrants(name), length, target)
            rows.append(race(case, quick))
            yield rows[-1]
    ours, best = (
        geometric_mean(side) for side in zip(*((r.ours, r.peer) for r in rows), strict=True)
    )
    agrees = all(row.agrees for row in rows)
    yield Row("geometric mean", ours, best, "the fastest of each", RATE, 10, agrees)

    data, options = table("linear", quick), {"family": "gaussian", "scale_prior": SIGMA_PRIOR}
    case = Case("linear", "gaussian", data, options, entrants("linear"), Length(200, 1000), 10)
    yield race(case, quick)
