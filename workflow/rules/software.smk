# Snakemake keeps its records of each job's settings in its working directory, which is not the same
# for the two commands. Without true records it could not tell what is stale, so all is done again
# if they are lost, or if the other command has since written these results.
COMMAND, OTHER = ("pmlcore", "snakemake") if LAUNCHED else ("snakemake", "pmlcore")


rule software:
    """Every job comes after this one."""
    output:
        beside_records=".snakemake/pmlcore.json",
        beside_results=HIDDEN / f".by-{COMMAND}",
    log:
        HIDDEN / ".software.log",
    params:
        versions=software(),
    localrule: True
    message:
        "noting the software's versions"
    run:
        (HIDDEN / f".by-{OTHER}").unlink(missing_ok=True)
        state.leave_stamps(output, params.versions)
