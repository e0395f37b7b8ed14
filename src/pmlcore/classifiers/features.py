"""A design's columns as numbers and as factors, which a generative model treats differently."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pmlcore.design import Encoder
from pmlcore.errors import FormulaError
from pmlcore.formula.contrasts import indicator
from pmlcore.formula.parsing import term_name
from pmlcore.io.labels import Label


@dataclass(frozen=True)
class Indicators:
    """A factor in a design: its `columns` mark the levels at `positions`, all or all but one."""

    name: str
    levels: tuple[Label, ...]
    columns: list[int]
    positions: list[int]

    def codes(self, X: np.ndarray) -> np.ndarray:
        """Each row's position in `levels`."""
        unmarked = min(set(range(len(self.levels))) - set(self.positions), default=0)
        return unmarked + (X[:, self.columns] @ np.subtract(self.positions, unmarked)).astype(int)


@dataclass(frozen=True)
class Features:
    """The positions of a design's numeric columns, and its factors. Booleans make a factor."""

    numbers: list[int]
    factors: list[Indicators]

    @classmethod
    def of(cls, encoder: Encoder) -> Self:
        assert encoder.layout is not None
        numbers, factors = [], []
        labelled = dict.fromkeys(encoder.layout.logicals, (False, True)) | encoder.levels
        for place in encoder.layout.terms:
            names, columns = [variable.name for variable in place.term], list(place.columns)
            if not any(name in labelled or encoder.types.get(name) == "yes/no" for name in names):
                numbers += columns if names else []
            elif len(names) > 1:
                raise FormulaError(
                    "A generative model takes each factor by itself, so it cannot have the "
                    f"interaction {term_name(place.term)!r}. Leave it out, or use pml.fit."
                )
            elif any(pick[0].coding is not indicator for pick in place.picks):
                raise FormulaError(
                    f"A generative model has no contrasts. Leave them out of {names[0]!r}."
                )
            elif names[0] in labelled:
                positions = [pick[0].position for pick in place.picks]
                factors.append(Indicators(names[0], labelled[names[0]], columns, positions))
            else:
                factors.append(Indicators(names[0], (False, True), columns, [1]))
        return cls(numbers, factors)
