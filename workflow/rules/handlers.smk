# What happens before the first job and after a failed run.


def write_index_so_far():
    files = [path for job in workflow.dag.jobs for path in job.output]
    write_index(RESULTS, ANALYSES, STUDIES, files)


onstart:
    due = list(workflow.dag.needrun_jobs())
    # A run that is killed writes no index at its end, so what is stale is marked now.
    for receipt in filter(None, (job.output.get("receipt") for job in due)):
        Path(receipt).unlink(missing_ok=True)
    if (RESULTS / "index.html").exists():
        Path(rules.index.output.receipt).unlink(missing_ok=True)
        write_index_so_far()
    for folder in [HIDDEN, *(RESULTS / name for name in ANALYSES)]:
        clear_abandoned(folder, recursive=True)
    if workflow.local_exec:
        # The limit is for a cluster's queue. It sets a timer for each job, which never ends.
        workflow.scheduler.job_rate_limiter = None
        names = [job.rule.name for job in due if hasattr(steps, job.rule.name)]
        at_once = max(len(names) - names.count("report"), bool(names))  # A report comes last.
        start_workers(min(workflow.cores, at_once), "figures" in names or "findings" in names)


onerror:
    # Snakemake records a failed job's settings too, and would take its earlier results for current.
    for job in workflow.dag.needrun_jobs():
        if not all(map(os.path.exists, job.output)):
            workflow.persistence.started(job)
    write_index_so_far()
    print(*state.failures(RESULTS), sep="\n", file=sys.stderr)
