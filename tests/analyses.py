"""Carry out an analysis of the pipeline in this process."""

import html
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from support import simulated

from pmlcore.pipeline import plan, steps
from pmlcore.pipeline.config import read_config
from pmlcore.pipeline.held_out import HeldOut
from pmlcore.report import page

OUTPUTS = {
    "data": ["columns.csv"],
    "fit": ["fit.nc", "summary.csv"],
    "baseline": [],
    "folds": ["folds.csv"],
    "test": ["test.csv"],
    "predict": ["predictions.csv"],
    "memberships": ["memberships.csv"],
    "report": ["report.html"],
}
RECORDS = {"folds": plan.HELD_OUT, "test": plan.TESTED}
COSTS = "costs: {no: {lend: 0, refuse: 1}, YES: {lend: 3, refuse: 0}}"
PRICES = pd.DataFrame({"lend": [0, 3], "refuse": [1, 0]}, ["no", "yes"])


def loans(rows=300):
    table = simulated("logit", rows)
    return table.assign(y=np.where(table.y, "yes", "no"), branch=np.arange(rows) % 12)


def run(folder, table, *settings, new=None):
    """Carry out an analysis's jobs, and give the words of its report."""
    table.to_csv(folder / "t.csv", index=False)
    (table.head(40) if new is None else new).to_csv(folder / "new.csv", index=False)
    lines = "".join(f"    {line}\n" for line in ["data: t.csv", *settings])
    (folder / "c.yaml").write_text(f"analyses:\n  a:\n{lines}")
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The new rows look unlike")  # The report says so.
        patch.setattr(page, "as_svg", lambda panel, prefix: "")
        for job in plan.Plan(read_config(folder / "c.yaml"), folder).jobs.values():
            paths = [folder / job.name / name for name in OUTPUTS.get(job.step, [])]
            kept = [job.receipt.with_name(RECORDS[job.step])] if job.step in RECORDS else []
            if job.step in OUTPUTS:
                steps.STEPS[job.step](job, 1, *paths, *kept)
    body = (folder / "a/report.html").read_text(encoding="utf-8").partition("<body>")[2]
    text = " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())
    assert not re.search(r"\bnan\b", text)
    return text


def held_out(folder, model):
    return HeldOut.read(folder / ".pmlcore/a" / model / steps.HELD_OUT)
