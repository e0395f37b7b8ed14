# Adds to profiles/default. Each rule declares its own threads, memory and run time.
executor: slurm
# The most jobs in the queue at once, and the most threads for one job.
jobs: 100
cores: 16
# A shared file system may be slow to show what another node wrote.
latency-wait: 60
# Most jobs take seconds, and the plugin would first look after 40.
slurm-init-seconds-before-status-checks: 10
# Otherwise a job's command passes through a shell twice, which garbles some paths.
slurm-pass-command-as-script: true
# Three Snakemakes watch each job, and only the first to see it fail has a copy of its earlier
# results. The others would delete them. Each file is written whole or not at all.
keep-incomplete: true
# So many small analyses share one job, which takes their steps one at a time.
group-components: [small=16]
resources: [lanes=1]
set-resource-scopes: [lanes=local]
