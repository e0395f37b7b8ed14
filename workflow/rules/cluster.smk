# What jobs ask a cluster for. Where analyses are many, the jobs of small ones form groups, since
# starting Snakemake and the libraries on a node takes longer than their work.
FEW = 10


def small(wildcards):
    """A job's group, or None if it is submitted by itself."""
    plan = plan_of(wildcards.analysis)
    return "small" if len(ANALYSES) > FEW and plan.is_small and not plan.fault else None


RESOURCES = {
    "mem_mb": planned("mem_mb"),
    # A group asks for the sum of its jobs' minutes.
    "runtime": lambda wildcards: 5 if small(wildcards) else plan_of(wildcards.analysis).minutes,
    # The profile gives a group one lane, so that it needs one core.
    "lanes": 1,
}


@cache
def adopt_profile():
    """Give the Snakemake on a node the profile's settings and a worker, once its jobs are made.

    It reads no profile and has no `onstart`. Left alone it would split a group again, ask for more
    cores than it has, start a Snakemake for each job, and stop at a failure.
    """
    workflow.group_settings.group_components = {"small": sys.maxsize}
    workflow.register_resource("lanes", 1)
    workflow.execution_settings.use_threads = workflow.execution_settings.keep_going = True
    workflow.scheduling_settings.max_jobs_per_timespan = None
    if workflow.local_exec:
        start_workers(1, draws=True)
