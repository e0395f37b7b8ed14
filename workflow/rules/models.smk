rule fit:
    input:
        checked_table("fit"),
    output:
        saved=update(MODEL / "fit.nc"),
        summary=update(MODEL / "summary.csv"),
        receipt=MODEL_NOTES / ".fit.done",
    log:
        MODEL_NOTES / "fit.log",
    params:
        job=job("fit"),
        digest=job("fit", "digest"),
    threads: job("fit", "threads")
    resources:
        mem_mb=job("fit", "mem_mb"),
        runtime=job("fit", "minutes"),
    conda:
        ENVIRONMENT
    message:
        "{wildcards.analysis}/{wildcards.model}: fitting"
    script:
        "../scripts/step.py"


# It writes summary.csv too, but Snakemake lets only one rule claim that pattern.
rule baseline:
    input:
        checked_table("baseline"),
    output:
        receipt=MODEL_NOTES / ".baseline.done",
    log:
        MODEL_NOTES / "baseline.log",
    params:
        job=job("baseline"),
        digest=job("baseline", "digest"),
    threads: 1
    resources:
        mem_mb=job("baseline", "mem_mb"),
        runtime=job("baseline", "minutes"),
    conda:
        ENVIRONMENT
    message:
        "{wildcards.analysis}/{wildcards.model}: fitting"
    script:
        "../scripts/step.py"


rule diagnostics:
    input:
        checked_table("diagnostics"),
        rules.fit.output,
    output:
        checks=update(MODEL / "checks.csv"),
        figure=update(MODEL / "figures" / "coefficients.png"),
        receipt=MODEL_NOTES / ".diagnostics.done",
    log:
        MODEL_NOTES / "diagnostics.log",
    params:
        job=job("diagnostics"),
        digest=job("diagnostics", "digest"),
    threads: 1
    resources:
        mem_mb=job("diagnostics", "mem_mb"),
        runtime=job("diagnostics", "minutes"),
    conda:
        ENVIRONMENT
    message:
        "{wildcards.analysis}/{wildcards.model}: listing checks and drawing figures"
    script:
        "../scripts/step.py"


rule folds:
    input:
        checked_table("folds"),
        fitted_model("folds"),
    output:
        risks=update(MODEL / "folds.csv"),
        held_out=update(MODEL_NOTES / "held_out.npz"),
        receipt=MODEL_NOTES / ".folds.done",
    log:
        MODEL_NOTES / "folds.log",
    params:
        job=job("folds"),
        digest=job("folds", "digest"),
    threads: job("folds", "threads")
    resources:
        mem_mb=job("folds", "mem_mb"),
        runtime=job("folds", "minutes"),
    conda:
        ENVIRONMENT
    message:
        "{wildcards.analysis}/{wildcards.model}: cross-validating"
    script:
        "../scripts/step.py"


rule test:
    input:
        checked_table("test"),
        fitted_model("test"),
    output:
        risks=update(MODEL / "test.csv"),
        held_out=update(MODEL_NOTES / "tested.npz"),
        receipt=MODEL_NOTES / ".test.done",
    log:
        MODEL_NOTES / "test.log",
    params:
        job=job("test"),
        digest=job("test", "digest"),
    threads: job("test", "threads")
    resources:
        mem_mb=job("test", "mem_mb"),
        runtime=job("test", "minutes"),
    conda:
        ENVIRONMENT
    message:
        "{wildcards.analysis}/{wildcards.model}: judging on the test rows"
    script:
        "../scripts/step.py"


rule memberships:
    input:
        checked_table("memberships"),
        rules.fit.output,
    output:
        table=update(MODEL / "memberships.csv"),
        receipt=MODEL_NOTES / ".memberships.done",
    log:
        MODEL_NOTES / "memberships.log",
    params:
        job=job("memberships"),
        digest=job("memberships", "digest"),
    threads: 1
    resources:
        mem_mb=job("memberships", "mem_mb"),
        runtime=job("memberships", "minutes"),
    conda:
        ENVIRONMENT
    message:
        "{wildcards.analysis}/{wildcards.model}: placing each row"
    script:
        "../scripts/step.py"


rule predict:
    input:
        checked_table("predict"),
        fitted_model("predict"),
    output:
        predictions=update(MODEL / "predictions.csv"),
        receipt=MODEL_NOTES / ".predict.done",
    log:
        MODEL_NOTES / "predict.log",
    params:
        job=job("predict"),
        digest=job("predict", "digest"),
    threads: 1
    resources:
        mem_mb=job("predict", "mem_mb"),
        runtime=job("predict", "minutes"),
    conda:
        ENVIRONMENT
    message:
        "{wildcards.analysis}/{wildcards.model}: predicting"
    script:
        "../scripts/step.py"
