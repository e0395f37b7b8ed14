# One failing analysis does not stop the others.
keep-going: true
# After Ctrl-C or kill -9, the same command carries on.
rerun-incomplete: true
# The workflow takes a lock of its own, which ends with the process that holds it.
nolock: true
# Jobs are many and alike, so solving for the best order would cost more than it saves.
scheduler: greedy
scheduler-subsample: 32
# A job is handed to a worker that has the libraries loaded, and needs no Snakemake of its own.
force-use-threads: true
# Not `input`: a table is known by its checksum, so that moving it reruns nothing.
rerun-triggers: [mtime, params, code]
