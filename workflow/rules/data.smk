rule data:
    input:
        table=table_of("source"),
        software=rules.software.output,
    output:
        described=update(ANALYSIS_NOTES / "columns.csv"),
        receipt=ANALYSIS_NOTES / ".data.done",
    log:
        ANALYSIS_NOTES / "data.log",
    params:
        rows=planned("rows"),
        columns=planned("columns"),
        labels=planned("labels"),
        fault=planned("fault"),
    threads: 1
    resources:
        **RESOURCES,
    group:
        small
    message:
        "{wildcards.analysis}: reading the table"
    run:
        perform(steps.data, input, output, params, log, threads)


rule simulate:
    input:
        software=rules.software.output,
    output:
        table=update(ANALYSIS / "simulated.csv"),
        truth=update(ANALYSIS / "truth.csv"),
        receipt=ANALYSIS_NOTES / ".simulate.done",
    log:
        ANALYSIS_NOTES / "simulate.log",
    params:
        simulation=setting("source"),
        seed=seed_for(),
        seal=sealed(ANALYSIS / "simulated.csv", ANALYSIS_NOTES / ".simulate.seal"),
    threads: 1
    resources:
        **RESOURCES,
    group:
        small
    message:
        "{wildcards.analysis}: simulating a table"
    run:
        perform(steps.simulate, input, output, params, log, threads)
