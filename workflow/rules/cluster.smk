# On a cluster the jobs of small analyses form groups, since starting Snakemake and the libraries
# on a node takes longer than their work. The profile says how many analyses a group holds.
from pmlcore.parallel import usable_cores


def small(wildcards):
    plan = plan_of(wildcards.analysis)
    return "small" if plan.is_small and not plan.fault else None


@cache
def adopt_profile():
    """A node reads no profile and has no `onstart`. Its settings exist only once jobs are made.

    Left alone it would part a group again, start a Snakemake for each job, and stop at a failure.
    """
    workflow.group_settings.group_components = {"small": sys.maxsize}
    workflow.execution_settings.use_threads = workflow.execution_settings.keep_going = True
    workflow.scheduling_settings.max_jobs_per_timespan = None
    if workflow.local_exec:
        start_workers(min(workflow.cores, usable_cores()), draws=True)
