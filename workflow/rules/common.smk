import os
import sys
from pathlib import Path

from snakemake.exceptions import WorkflowError

from pmlcore.errors import PmlError
from pmlcore.pipeline import state
from pmlcore.pipeline.batches import Task, batches
from pmlcore.pipeline.config import read_config
from pmlcore.pipeline.index import mark_stale, write_index
from pmlcore.pipeline.launch import CONFIG_VARIABLE
from pmlcore.pipeline.plan import Plan
from pmlcore.pipeline.simulation import Simulation

# `pmlcore run` works inside the results folder, so that no pattern below holds a user's path.
LAUNCHED = os.environ.get(CONFIG_VARIABLE)
RESULTS = Path() if LAUNCHED else Path("results")
ANALYSIS = RESULTS / "{analysis}"
MODEL = ANALYSIS / "{model}"
STUDY = RESULTS / "studies" / "{study}"
HIDDEN = RESULTS / state.HIDDEN
ANALYSIS_NOTES = HIDDEN / "{analysis}"
MODEL_NOTES = ANALYSIS_NOTES / "{model}"
ENVIRONMENT = "../../environment.yml"
IN_CHARGE = workflow.is_main_process and not workflow.output_settings.dryrun


def make_plan():
    """Read the config anew: Snakemake's reading loses line numbers, and takes `no` for false."""
    given = [*filter(None, [LAUNCHED]), *workflow.overwrite_configfiles]
    if len(given) > 1:
        raise PmlError("Give one config. It may name any number of analyses.")
    path = Path(given[0]) if given else Path(workflow.basedir, "config", "config.yaml")
    wanted = read_config(path, workflow.config_settings.config)
    if IN_CHARGE:
        state.claim(RESULTS.resolve())
    plan = Plan(wanted, RESULTS)
    if IN_CHARGE:
        plan.tidy()
    return plan


try:
    PLAN = make_plan()
except PmlError as error:
    raise WorkflowError(str(error)) from None


wildcard_constraints:
    analysis=r"[^/.][^/]*",
    model=r"[^/.][^/]*",
    study=r"\w+",


def job(step, field=None):
    """Look up a rule's job in the plan, or one field of it."""

    def look_up(wildcards):
        found = PLAN.jobs[step, wildcards.analysis, wildcards.get("model", "")]
        return getattr(found, field) if field else found

    return look_up


def checked_table(step):
    """A new column for one model reruns `data`, which must not rerun the jobs that are done.

    Snakemake does not look at the params of a job below one that reruns, so a job that is not
    done needs the ordinary input.
    """

    def look_up(wildcards):
        found = job(step)(wildcards)
        simulated = isinstance(found.analysis.source, Simulation)
        pattern = rules.simulate.output.table if simulated else rules.data.output.columns
        path = pattern.format(analysis=wildcards.analysis)
        return ancient(path) if found.done else path

    return look_up


def outputs_of(step, analysis, model):
    return collect(getattr(rules, step).output, analysis=analysis, model=model)


def fitted_model(step):
    def look_up(wildcards):
        fitting = job(step, "fitting_step")(wildcards)
        return outputs_of(fitting, wildcards.analysis, wildcards.model)

    return look_up


def fits_and_folds(wildcards):
    return [
        path
        for step, analysis, model in PLAN.jobs
        if analysis == wildcards.analysis and step in ("fit", "baseline", "folds", "test")
        for path in outputs_of(step, analysis, model)
    ]


def study_threads(wildcards):
    return workflow.cores if PLAN.studies[wildcards.study].thorough else 1


def task_of(job):
    """A job with the files that its own rule would be given."""
    own, names = getattr(rules, job.step), {"analysis": job.analysis.name, "model": job.model}
    outputs = {key: Path(str(path).format(**names)) for key, path in own.output.items()}
    del outputs["receipt"]
    return Task(job, outputs, Path(str(own.log[0]).format(**names)))


def everything(wildcards):
    batched = {name for batch in BATCHES.values() for name in batch.names}
    alone = (key for key, job in PLAN.jobs.items() if job.analysis.name not in batched)
    return [
        *collect(rules.study.output, study=list(PLAN.studies)),
        *collect(rules.batch.output, batch=list(BATCHES)),
        *(path for key in alone for path in outputs_of(*key)),
    ]


def forget_forced_batches():
    for due in workflow.dag.needrun_jobs() if IN_CHARGE else ():
        if due.rule.name == "batch" and workflow.dag.reason(due).forced:
            BATCHES[due.wildcards.batch].forget()


def conclude_failed_run():
    write_index(PLAN)
    print(*state.failures(RESULTS), sep="\n", file=sys.stderr)
