"""A fit's draws, by the names that its summary uses."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pmlcore.errors import shown, suggestion
from pmlcore.model import Layout


class NamedDraws(dict[str, np.ndarray]):
    """The draws by the layout's keys, and also by the name of a term or of a summary's row.

    A term with several coefficients has them on a last axis. A key comes first, so a column that
    is called beta is reached in backticks.
    """

    def __init__(self, layout: Layout, values: np.ndarray, terms: Mapping[str, list[int]]) -> None:
        super().__init__(layout.split(values))
        self._layout, self._values, self._terms = layout, values, terms

    def __missing__(self, name: str) -> np.ndarray:
        if (found := self._find(name)) is None:
            hint = suggestion(name, dict.fromkeys([*self, *self._layout.names]))
            raise KeyError(f"The fit has no parameter {shown(name)}. {hint}")
        return found

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or self._find(name) is not None

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def _find(self, name: object) -> np.ndarray | None:
        if not isinstance(name, str):
            return None
        names, terms = self._layout.names, self._layout.terms
        for spelling in (name, name.removeprefix("`").removesuffix("`")):
            if spelling in names:
                return self._values[..., self._layout.listed.start + names.index(spelling)]
            if spelling in terms:  # It has a coefficient for each class.
                return self["beta"][..., terms.index(spelling)]
            if places := [k for k in self._terms.get(spelling, ()) if k < self._values.shape[-1]]:
                return self._values[..., places]
        return None
