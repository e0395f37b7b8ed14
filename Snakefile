# snakemake --cores N                         builds the examples and studies of config/
# snakemake --cores N --configfile mine.yaml  builds only what that file names


include: "workflow/rules/common.smk"
include: "workflow/rules/cluster.smk"
include: "workflow/rules/software.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/models.smk"
include: "workflow/rules/predictions.smk"
include: "workflow/rules/studies.smk"
include: "workflow/rules/reports.smk"
include: "workflow/rules/handlers.smk"


rule all:
    default_target: True
    input:
        rules.index.output,
        # Snakemake would not replace a deleted file while the index is up to date.
        everything,
