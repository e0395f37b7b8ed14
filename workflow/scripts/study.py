"""Run the script in studies/ that has the study's name."""

from pathlib import Path

from pmlcore.pipeline.studies import Study, conduct

job = snakemake  # noqa: F821
folder, receipt = Path(job.output.table).parent, Path(job.output.receipt)
conduct(Study(**job.params.study), folder, receipt, Path(job.log[0]), job.threads)
