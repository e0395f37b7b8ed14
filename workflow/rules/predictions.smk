rule folds:
    input:
        unpack(fitted),
        table=table_of("source"),
    output:
        risks=update(MODEL / "folds.csv"),
        held_out=update(MODEL_NOTES / "held_out.npz"),
        receipt=MODEL_NOTES / ".folds.done",
    log:
        MODEL_NOTES / "folds.log",
    params:
        rows=planned("rows"),
        model=planned("model"),
        folds=setting("folds"),
        time=setting("time"),
        seed=seed_for("", "folds"),
        seal=sealed(MODEL_NOTES / "held_out.npz", MODEL_NOTES / ".folds.seal"),
    threads: planned("threads")
    resources:
        **RESOURCES,
    group:
        small
    message:
        "{wildcards.analysis}/{wildcards.model}: cross-validating"
    run:
        perform(steps.folds, input, output, params, log, threads)


rule test:
    input:
        unpack(fitted),
        table=table_of("source"),
        later_table=table_of("test"),
    output:
        risks=update(MODEL / "test.csv"),
        tested=update(MODEL_NOTES / "tested.npz"),
        receipt=MODEL_NOTES / ".test.done",
    log:
        MODEL_NOTES / "test.log",
    params:
        rows=planned("rows"),
        model=planned("model"),
        later=later_rows("test"),
        folds=setting("folds"),
        costs=setting("costs"),
        time=setting("time"),
        seal=sealed(MODEL_NOTES / "tested.npz", MODEL_NOTES / ".test.seal"),
    threads: 1
    resources:
        **RESOURCES,
    group:
        small
    message:
        "{wildcards.analysis}/{wildcards.model}: judging on the test rows"
    run:
        perform(steps.test, input, output, params, log, threads)


rule predict:
    input:
        unpack(fitted),
        table=table_of("source"),
        later_table=table_of("predict"),
    output:
        predictions=update(MODEL / "predictions.csv"),
        drift=update(MODEL_NOTES / "drift.json"),
        receipt=MODEL_NOTES / ".predict.done",
    log:
        MODEL_NOTES / "predict.log",
    params:
        rows=planned("rows"),
        model=planned("model"),
        later=later_rows("predict"),
        of=setting("predict_of"),
        costs=setting("costs"),
        time=setting("time"),
    threads: 1
    resources:
        **RESOURCES,
    group:
        small
    message:
        "{wildcards.analysis}/{wildcards.model}: predicting"
    run:
        perform(steps.predict, input, output, params, log, threads)
