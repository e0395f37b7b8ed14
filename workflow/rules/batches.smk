BATCHES = {str(n): batch for n, batch in enumerate(batches(PLAN, task_of), start=1)}


rule batch:
    output:
        receipt=HIDDEN / ".batches" / "{batch}.done",
    log:
        HIDDEN / ".batches" / "{batch}.log",
    params:
        batch=lambda wildcards: BATCHES[wildcards.batch],
        digest=lambda wildcards: BATCHES[wildcards.batch].digest,
        names=lambda wildcards: ", ".join(BATCHES[wildcards.batch].names),
    threads: 1
    resources:
        mem_mb=lambda wildcards: BATCHES[wildcards.batch].mem_mb,
        runtime=lambda wildcards: BATCHES[wildcards.batch].minutes,
    conda:
        ENVIRONMENT
    message:
        "{params.names}: bringing up to date"
    script:
        "../scripts/batch.py"


# Snakemake does not know a batch's files, so it would not miss one.
if IN_CHARGE:
    for number, batch in BATCHES.items():
        if not batch.done:
            Path(rules.batch.output.receipt.format(batch=number)).unlink(missing_ok=True)
