# No output is marked update(): a study that fails must not leave earlier claims standing.
rule study:
    input:
        scripts=lambda wildcards: by_content(STUDIES[wildcards.study].code),
        software=rules.software.output,
    output:
        table=STUDY / "table.csv",
        figure=STUDY / "figure.png",
        checks=STUDY / "checks.json",
        card=STUDY / "study.json",
        receipt=HIDDEN / "studies" / "{study}" / ".study.done",
    log:
        HIDDEN / "studies" / "{study}.log",
    params:
        study=lambda wildcards: asdict(STUDIES[wildcards.study]),
        checksum=lambda wildcards: STUDIES[wildcards.study].checksum,
    threads: lambda wildcards: workflow.cores if STUDIES[wildcards.study].thorough else 1
    resources:
        mem_mb=1000,
        runtime=240,
    conda:
        "../../environment.yml"
    message:
        "studies/{wildcards.study}: checking its claims"
    script:
        "../scripts/study.py"
