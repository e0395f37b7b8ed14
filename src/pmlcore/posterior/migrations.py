"""Bring the state that an older format saved up to date, with its meaning unchanged."""

import re
from collections.abc import Callable
from typing import Any

from pmlcore.formula.tokens import Token, resolve_columns, tokenize

State = dict[str, Any]


def _pin_columns(kind: str, state: State) -> None:
    """True and False were numbers, `x %in% a` meant `a / x`, and `!` bound as tightly as `~`."""
    encoder = state["encoder"]
    if encoder["formula"] is not None:
        # A column keeps the spelling of its first mention, though that may now come later.
        tokens = resolve_columns(tokenize(encoder["formula"]), encoder["header"])[0]
        encoder["pinned"], encoder["logicals"] = _respelt(tokens), []


def _respelt(tokens: list[Token]) -> str:
    texts = ["~" if token == Token("symbol", "!", token.depth) else token.text for token in tokens]
    if "%in%" not in texts:
        return " ".join(texts)
    at = texts.index("%in%")
    depth, places = tokens[at].depth, list(enumerate(tokens))

    def ends(token: Token, symbols: tuple[str, ...]) -> bool:
        return token.depth < depth or (token.depth == depth and token.text in (*"+-~|", *symbols))

    start = max((i + 1 for i, token in places[:at] if ends(token, ())), default=0)
    stop = next((i for i, t in places[at + 1 :] if ends(t, ("*", "/", "%in%"))), len(tokens))
    swapped = [*texts[at + 1 : stop], "/", "(", *texts[start:at], ")"]
    return _respelt(tokenize(" ".join([*texts[:start], *swapped, *texts[stop:]])))


def _add_ranges(kind: str, state: State) -> None:
    """Add the training ranges that format 1 can tell: the outer knots of each `bs`."""
    if kind == "regression":
        types, state["ranges"] = state["encoder"]["types"], {}
        for name, learned in state["encoder"]["transforms"].items():
            found = re.match(r"bs\(`?(.+?)`?[,)]", name)
            if found and found[1] in types and learned["extrapolation"] == "extend":
                state["ranges"][found[1]] = [learned["knots"][0], learned["knots"][-1]]


def _keep_reading(kind: str, state: State) -> None:
    """Format 1 took single precision bit for bit, and never asked about NA or a two-digit year."""
    state["encoder"]["conventions"] |= {"single": "binary", "na": "missing", "last_year": 2049}


def _pin_default_prior(kind: str, state: State) -> None:
    """The default took no steps into account, and gave way to Ridge() by the rows alone.

    How it was widened was not saved, so what needs such a prior again is refused.
    """
    if kind == "regression":
        asked, used = state["specification"], state["prior_description"]
        asked["widths"] = None if "widened" in used else []
        if "default" in asked["prior"] and used.startswith("Ridge"):
            asked["prior"] = {"ridge": {}}
        elif "default" in asked["prior"] and used.startswith("default") and "widened" not in used:
            asked["prior"] = {"default": {"adaptive": False}}


def _keep_shrinkage_tails(kind: str, state: State) -> None:
    """No shrinkage prior had a slab, and the intercept's prior was always normal."""
    for name, arguments in state.get("specification", {}).get("prior", {}).items():
        if name in ("ridge", "laplace", "horseshoe", "student_t"):
            arguments["heavy_intercept"] = False
        if name in ("horseshoe", "student_t"):
            arguments["slab"] = False


def _name_covariance(kind: str, state: State) -> None:
    """A mixture's covariance was always the one that was asked for."""
    if kind == "mixture":
        state["covariance"] = state["options"]["covariance"]


# Under each format, the changes that make its state that of the next. Each takes the kind of fit
# and its state, and changes the state in place.
STEPS: dict[int, tuple[Callable[[str, State], None], ...]] = {
    1: (
        _pin_columns,
        _add_ranges,
        _keep_reading,
        _pin_default_prior,
        _keep_shrinkage_tails,
        _name_covariance,
    ),
}

FORMAT = max(STEPS) + 1


def migrated(kind: str, state: State, version: int) -> State:
    """The state of a fit that was saved in format `version`, as the current format has it."""
    if kind == "labels":  # It holds a regression for each label, which the steps see one by one.
        for fit in state["fits"].values():
            migrated("regression", fit, version)
        return state
    for older in range(version, FORMAT):
        for step in STEPS[older]:
            step(kind, state)
    return state
