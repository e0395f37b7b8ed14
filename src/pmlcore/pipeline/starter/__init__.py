"""A first config for a table: a plain model, a baseline, and the best that a quick search finds."""

import os
from pathlib import Path

from pmlcore.errors import DataError
from pmlcore.files import replacing
from pmlcore.io.contents import STANDARD_INPUT
from pmlcore.pipeline.starter.proposal import Proposal, propose
from pmlcore.pipeline.starter.response import Ask, choose_response
from pmlcore.pipeline.starter.writing import config_text
from pmlcore.pipeline.tables import Table

__all__ = ["write_starter"]


def write_starter(table: Table, response: str | None, path: Path, ask: Ask) -> Proposal:
    """Write a config that explains one column by the others that are worth using."""
    if os.path.lexists(path):
        raise DataError(f"{path} exists, and was left as it is. Name another file with --out.")
    if str(table.path) == STANDARD_INPUT:
        raise DataError("A config names a file, so it cannot read standard input. Save the table.")
    proposal = propose(table, choose_response(table, response, ask))
    with replacing(path) as scratch:
        scratch.write_text(config_text(proposal, table, path), encoding="utf-8")
    return proposal
