# The config, and the functions by which rules look up their files and settings.
import os
import sys
import time
from dataclasses import asdict, is_dataclass
from functools import cache
from pathlib import Path

from snakemake.exceptions import WorkflowError

from pmlcore.errors import PmlError
from pmlcore.files import clear_abandoned
from pmlcore.pipeline import state, steps
from pmlcore.pipeline.bundle import software
from pmlcore.pipeline.index import write_index
from pmlcore.pipeline.jobs import perform, start_workers
from pmlcore.pipeline.launch import CONFIG_VARIABLE, workflow_config
from pmlcore.pipeline.plan import AnalysisPlan

# `pmlcore run` works inside the results folder, so that no pattern below holds a user's path.
LAUNCHED = os.environ.get(CONFIG_VARIABLE)
RESULTS = Path() if LAUNCHED else Path("results")
ANALYSIS = RESULTS / "{analysis}"
MODEL = ANALYSIS / "{model}"
STUDY = RESULTS / "studies" / "{study}"
HIDDEN = RESULTS / state.HIDDEN
ANALYSIS_NOTES = HIDDEN / "{analysis}"
MODEL_NOTES = ANALYSIS_NOTES / "{model}"


def load_config():
    """Not Snakemake's own `config`, which loses line numbers, and takes `no` for false."""
    given = [*filter(None, [LAUNCHED]), *workflow.overwrite_configfiles]
    if len(given) > 1:
        raise PmlError("Give one config. It may name any number of analyses.")
    path = Path(given[0]) if given else Path(workflow.basedir, "config", "config.yaml")
    return workflow_config(path, workflow.config_settings.config)


try:
    CONFIG = load_config()
    if workflow.is_main_process and not workflow.output_settings.dryrun:
        state.claim(RESULTS.resolve())
except PmlError as error:
    raise WorkflowError(str(error)) from None

ANALYSES = {analysis.name: analysis for analysis in CONFIG.analyses}
STUDIES = {study.name: study for study in CONFIG.studies}


wildcard_constraints:
    analysis=r"[^/.][^/]*",
    model=r"[^/.][^/]*",
    study=r"\w+",


@cache
def plan_of(analysis):
    if not workflow.is_main_process:
        adopt_profile()
    return AnalysisPlan(ANALYSES[analysis], RESULTS)


def own_plan(wildcards):
    """The plan of a job's model if it has one, and else of its analysis."""
    plan = plan_of(wildcards.analysis)
    if "model" in wildcards.keys() and plan.fault:
        raise WorkflowError(plan.fault)
    return plan.models[wildcards.model] if "model" in wildcards.keys() else plan


def planned(name):
    """An attribute of the job's own plan."""
    return lambda wildcards: getattr(own_plan(wildcards), name)


def setting(name):
    """A setting of the analysis, in the built-in types whose changes Snakemake notices."""

    def look_up(wildcards):
        value = getattr(ANALYSES[wildcards.analysis], name)
        return asdict(value) if is_dataclass(value) else value

    return look_up


def seed_for(*job):
    return lambda wildcards: ANALYSES[wildcards.analysis].seed(*job)


def later_rows(name):
    return lambda wildcards: plan_of(wildcards.analysis).later_rows(name)


def sealed(pattern, note):
    """A setting that changes if the file is damaged."""
    return lambda wildcards: state.Seal.of(
        *(Path(str(path).format(**wildcards)) for path in (pattern, note))
    )


def by_content(paths):
    """Files as inputs whose dates play no part. The rule has their checksum as a setting.

    Snakemake would take braces in a path for a wildcard, and refuses an input from the future.
    """
    found = (path for path in paths if path.exists() and "{" not in str(path))
    return [ancient(str(path)) for path in found if path.stat().st_mtime < time.time()]


def table_of(name):
    """The user's table for `source`, `predict` or `test`, or what simulates one."""

    def look_up(wildcards):
        if name == "source" and plan_of(wildcards.analysis).is_simulated:
            return outputs_of("simulate", wildcards.analysis)
        return by_content([getattr(ANALYSES[wildcards.analysis], name).path])

    return look_up


def outputs_of(step, analysis, model=""):
    patterns = getattr(rules, step).output
    return [path.format(analysis=analysis, model=model) for path in map(str, patterns)]


def checked(wildcards):
    """The outputs of the step that reads an analysis's whole table, or simulates it."""
    return outputs_of(plan_of(wildcards.analysis).steps[0], wildcards.analysis)


def of_models(output, *among):
    """One output of some steps, for each model of the analysis that has them."""
    return lambda wildcards: [
        str(getattr(rules, step).output[output]).format(**wildcards, model=name)
        for name, model in plan_of(wildcards.analysis).models.items()
        for step in model.steps
        if step in among
    ]


def fitted(wildcards):
    """The receipt of the step that fits a job's model, and its fit.nc unless it is a baseline."""
    step = own_plan(wildcards).steps[0]
    outputs = getattr(rules, step).output
    return {
        name: str(pattern).format(**wildcards)
        for name, pattern in [("saved", outputs.get("saved")), ("fitted", outputs.receipt)]
        if pattern
    }


def everything(wildcards):
    """All outputs but the index's."""
    paths = [*rules.software.output, *collect(rules.study.output, study=list(STUDIES))]
    for analysis in ANALYSES:
        for step in plan_of(analysis).steps:
            paths += outputs_of(step, analysis)
        for name, model in plan_of(analysis).models.items():
            paths += [path for step in model.steps for path in outputs_of(step, analysis, name)]
    return paths
