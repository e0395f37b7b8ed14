rule findings:
    """All of the report that does not depend on the rows to predict."""
    input:
        table=table_of("source"),
        checked=checked,
        fitted=of_models("receipt", "fit", "baseline", "folds", "test"),
        saved=of_models("saved", "fit"),
        held_out=of_models("held_out", "folds"),
        tested=of_models("tested", "test"),
    output:
        draft=update(ANALYSIS_NOTES / ".draft.json"),
        card=update(ANALYSIS_NOTES / ".card.json"),
        receipt=ANALYSIS_NOTES / ".findings.done",
    log:
        ANALYSIS_NOTES / "findings.log",
    params:
        rows=planned("rows"),
        models=planned("settings"),
        later=later_rows("test"),
        brief=planned("brief"),
        seal=sealed(ANALYSIS_NOTES / ".draft.json", ANALYSIS_NOTES / ".findings.seal"),
    threads: 1
    resources:
        **RESOURCES,
    group:
        small
    message:
        "{wildcards.analysis}: working out the findings"
    run:
        perform(steps.findings, input, output, params, log, threads)


rule report:
    input:
        draft=rules.findings.output.draft,
        drafted=rules.findings.output.receipt,
        drifts=of_models("drift", "predict"),
    output:
        page=update(ANALYSIS / "report.html"),
        receipt=ANALYSIS_NOTES / ".report.done",
    log:
        ANALYSIS_NOTES / "report.log",
    threads: 1
    resources:
        **RESOURCES,
    group:
        small
    message:
        "{wildcards.analysis}: writing the report"
    run:
        perform(steps.report, input, output, params, log, threads)


rule index:
    input:
        everything,
    output:
        page=update(RESULTS / "index.html"),
        receipt=HIDDEN / ".index.done",
    log:
        HIDDEN / ".index.log",
    params:
        analyses=list(ANALYSES),
        studies=list(STUDIES),
    localrule: True
    message:
        "writing the index"
    run:
        write_index(RESULTS, params.analyses, params.studies, input)
        state.leave_receipt(Path(output.receipt))
