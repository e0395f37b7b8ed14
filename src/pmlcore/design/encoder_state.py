"""An encoder as plain values for a saved file, and back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, TypeVar

from pmlcore.design import saved
from pmlcore.design.coding import lay_out
from pmlcore.formula.parsing import PinnedFormula
from pmlcore.formula.transforms.checks import require

if TYPE_CHECKING:
    from pmlcore.design.encoder import Encoder


E = TypeVar("E", bound="Encoder")


def to_state(encoder: Encoder) -> dict[str, Any]:
    """Plain JSON values, as docs/files.md describes them."""
    learned = encoder.layout.learned if encoder.layout else {}
    logicals = encoder.layout.logicals if encoder.layout else ()
    return {
        "formula": encoder.formula,
        "header": list(encoder.parsed.mentioned if encoder.parsed else encoder.header),
        "types": dict(encoder.types),
        "conventions": dict(encoder.conventions),
        "levels": {name: list(levels) for name, levels in encoder.levels.items()},
        "transforms": {name: asdict(transform) for name, transform in learned.items()},
        "terms": list(encoder.terms),
        **({"logicals": list(logicals)} if logicals else {}),
        **({"indexed": list(encoder.indexed)} if encoder.indexed else {}),
        **(
            {"pinned": encoder.formula.meaning}
            if isinstance(encoder.formula, PinnedFormula)
            else {}
        ),
        **({"roles": dict(encoder.roles)} if encoder.roles else {}),
        **({"groups": {g.name: dict(g.labels) for g in encoder.groups}} if encoder.groups else {}),
        **({"adds_intercept": True} if encoder.adds_intercept else {}),
        **({"source": encoder.source} if encoder.source else {}),
        **({"missing": _plain_missing(encoder)} if encoder.missing != "drop" else {}),
    }


def _plain_missing(encoder: Encoder) -> dict[str, Any]:
    assert encoder.parsed is not None
    indicated = list(encoder.parsed.indicated)
    return {"treatment": encoder.missing, "gaps": dict(encoder.gaps), "indicated": indicated}


def from_state(kind: type[E], state: Mapping[str, Any]) -> E:
    """Rebuild an encoder from what may be a damaged or hostile file."""
    with saved.checking():
        adds_intercept = state.get("adds_intercept", False)
        if state["formula"] is None:
            require(len(state["terms"]) > 0, "it has no terms")
            width = len(state["terms"]) - adds_intercept
            header, conventions = saved.header(state, width), dict(saved.conventions(state))
            names = header if list(header) == state["terms"][adds_intercept:] else ()
            encoder = kind.for_arrays(width, saved.types(state, ("y",))["y"], names)
            encoder = replace(encoder, header=header, conventions=conventions)
        else:
            formula = saved.formula(state)
            levels, learned = saved.levels(state, formula), saved.transforms(state, formula)
            layout = lay_out(formula, levels, learned, saved.logicals(state))
            encoder = kind.for_formula(
                formula,
                saved.types(state, formula.columns),
                replace(layout, indexed=saved.indexed(state, levels)),
                saved.conventions(state),
                saved.groups(state),
            )
        encoder = encoder.with_intercept() if adds_intercept else encoder
        require(list(encoder.terms) == state["terms"], "its terms do not follow from it")
        encoder = replace(encoder, gaps=saved.gaps(state))
        return replace(encoder, roles=saved.roles(state), source=saved.source(state))
