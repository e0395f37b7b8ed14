"""From a config to a folder of results.

`launch` starts Snakemake. `config` reads and checks the file, and `plan` gives the rules in
workflow/ their files and settings. Snakemake decides which are stale. Each rule is one function of
`steps`, which `jobs` runs in one of the `workers`. `state` is what a run leaves for the next.
"""
