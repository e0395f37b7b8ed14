rule fit:
    input:
        table=table_of("source"),
        software=rules.software.output,
    output:
        saved=update(MODEL / "fit.nc"),
        summary=update(MODEL / "summary.csv"),
        receipt=MODEL_NOTES / ".fit.done",
    log:
        MODEL_NOTES / "fit.log",
    params:
        rows=planned("rows"),
        model=planned("model"),
        seal=sealed(MODEL / "fit.nc", MODEL_NOTES / ".fit.seal"),
    threads: planned("threads")
    resources:
        **RESOURCES,
    group:
        small
    message:
        "{wildcards.analysis}/{wildcards.model}: fitting"
    run:
        perform(steps.fit, input, output, params, log, threads)
        own_plan(wildcards).remove_strays()


rule baseline:
    """Its summary.csv is the sealed file, since only one rule may have that pattern as an output."""
    input:
        table=table_of("source"),
        software=rules.software.output,
    output:
        receipt=MODEL_NOTES / ".baseline.done",
    log:
        MODEL_NOTES / "baseline.log",
    params:
        rows=planned("rows"),
        model=planned("model"),
        seal=sealed(MODEL / "summary.csv", MODEL_NOTES / ".baseline.seal"),
    threads: 1
    resources:
        **RESOURCES,
    group:
        small
    message:
        "{wildcards.analysis}/{wildcards.model}: fitting"
    run:
        perform(steps.baseline, input, output, params, log, threads)
        own_plan(wildcards).remove_strays()


rule diagnostics:
    input:
        unpack(fitted),
    output:
        checks=update(MODEL / "checks.csv"),
        receipt=MODEL_NOTES / ".diagnostics.done",
    log:
        MODEL_NOTES / "diagnostics.log",
    threads: 1
    resources:
        **RESOURCES,
    group:
        small
    message:
        "{wildcards.analysis}/{wildcards.model}: listing checks"
    run:
        perform(steps.diagnostics, input, output, params, log, threads)


rule figures:
    input:
        unpack(fitted),
        table=table_of("source"),
    output:
        figure=update(MODEL / "figures" / "coefficients.png"),
        receipt=MODEL_NOTES / ".figures.done",
    log:
        MODEL_NOTES / "figures.log",
    params:
        rows=planned("rows"),
        model=planned("model"),
    threads: 1
    resources:
        **RESOURCES,
    group:
        small
    message:
        "{wildcards.analysis}/{wildcards.model}: drawing figures"
    run:
        perform(steps.figures, input, output, params, log, threads)


rule memberships:
    input:
        unpack(fitted),
        table=table_of("source"),
    output:
        memberships=update(MODEL / "memberships.csv"),
        receipt=MODEL_NOTES / ".memberships.done",
    log:
        MODEL_NOTES / "memberships.log",
    params:
        rows=planned("rows"),
        model=planned("model"),
    threads: 1
    resources:
        **RESOURCES,
    group:
        small
    message:
        "{wildcards.analysis}/{wildcards.model}: placing each row"
    run:
        perform(steps.memberships, input, output, params, log, threads)
