"""Carry out an analysis of the pipeline in this process."""

import html
import inspect
import re
import warnings
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from support import simulated

from pmlcore.pipeline import steps
from pmlcore.pipeline.config import read_config
from pmlcore.pipeline.held_out import HeldOut
from pmlcore.pipeline.plan import AnalysisPlan
from pmlcore.pipeline.state import Seal
from pmlcore.report import canvas

COSTS = "costs: {no: {lend: 0, refuse: 1}, YES: {lend: 3, refuse: 0}}"
PRICES = pd.DataFrame({"lend": [0, 3], "refuse": [1, 0]}, ["no", "yes"])


def loans(rows=300):
    table = simulated("logit", rows)
    return table.assign(y=np.where(table.y, "yes", "no"), branch=np.arange(rows) % 12)


def carry_out(config, results, reported=True):
    """Take the steps of a config's one analysis in order, all but the figures."""
    (analysis,) = read_config(config).analyses
    plan = AnalysisPlan(analysis, results)
    folder, notes = plan.folder, plan.notes
    asked = {"costs": analysis.costs, "time": analysis.time, "of": analysis.predict_of}
    asked |= {"folds": analysis.folds and asdict(analysis.folds), "threads": 1}
    steps.data(plan.rows, plan.columns, plan.labels, plan.fault, notes / "columns.csv")
    for name, own in plan.models.items():
        own.remove_strays()
        tables = ("summary", "checks", "memberships", "predictions")
        given = asked | {table: folder / name / f"{table}.csv" for table in tables}
        given |= {record: notes / name / f"{record}.npz" for record in ("held_out", "tested")}
        given |= {"rows": own.rows, "model": own.model, "seed": analysis.seed("", "folds")}
        given |= {"drift": notes / name / "drift.json", "seal": Seal(given["summary"], None, 0)}
        given["saved"] = folder / name / "fit.nc" if "fit" in own.steps else None
        for step in (step for step in own.steps if step not in ("diagnostics", "figures")):
            given["risks"] = folder / name / f"{step}.csv"
            given["later"] = plan.later_rows(step) if step in ("test", "predict") else None
            function = getattr(steps, step)
            function(*(given[key] for key in inspect.signature(function).parameters))

    def of_models(step, where, file):
        return [where / name / file for name, own in plan.models.items() if step in own.steps]

    if reported:
        steps.findings(
            *(plan.rows, plan.settings, plan.later_rows("test"), plan.brief),
            of_models("fit", folder, "fit.nc"),
            of_models("folds", notes, "held_out.npz"),
            of_models("test", notes, "tested.npz"),
            *(notes / "draft.json", notes / ".card.json"),
        )
        drifts = of_models("predict", notes, "drift.json")
        steps.report(notes / "draft.json", drifts, folder / "report.html")
    return plan


def run(folder, table, *settings, new=None):
    """Carry out an analysis's jobs, and give the words of its report."""
    table.to_csv(folder / "t.csv", index=False)
    (table.head(40) if new is None else new).to_csv(folder / "new.csv", index=False)
    lines = "".join(f"    {line}\n" for line in ["data: t.csv", *settings])
    (folder / "c.yaml").write_text(f"analyses:\n  a:\n{lines}")
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The new rows look unlike")  # The report says so.
        patch.setattr(canvas, "as_svg", lambda panel, prefix: "")
        carry_out(folder / "c.yaml", folder)
    body = (folder / "a/report.html").read_text(encoding="utf-8").partition("<body>")[2]
    text = " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())
    assert not re.search(r"\bnan\b", text)
    return text


def held_out(folder, model):
    return HeldOut.read(folder / ".pmlcore/a" / model / "held_out.npz")
