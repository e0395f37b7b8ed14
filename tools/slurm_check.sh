#!/usr/bin/env bash
# Build one config locally, then on Slurm by the command and from the checkout, and compare the tables.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# The large analysis has a job for each of its six steps, and the eleven small ones share one.
cp "$checkout/config/engel.csv" .
cat > config.yaml <<'CONFIG'
analyses:
  large (one):
    simulate: {rows: 20000, family: probit, truth: {Intercept: 0.5, x: 1, z: -1}}
    models:
      base: {formula: "y ~ x + z", family: probit, chains: 2, draws: 500}
CONFIG
for n in {1..11}; do
    echo "  small $n: {data: engel.csv, predict: engel.csv, models: {base: {formula: food ~ income}}}"
done >> config.yaml

# This Slurm keeps no accounts, so sacct cannot say how a job is doing.
here=(--slurm-status-command squeue --slurm-no-account --config seed=2)
pmlcore run config.yaml --out local -- --config seed=2
pmlcore run config.yaml --out "by command" --slurm -- "${here[@]}"
snakemake --snakefile "$checkout/Snakefile" --profile "$checkout/profiles/slurm" \
    --configfile config.yaml "${here[@]}" 2> snakemake.log || { cat snakemake.log; exit 1; }

tables() { (cd "$1" && find . -name '*.csv' -print0 | sort -z | xargs -0 sha256sum); }
diff <(tables local) <(tables "by command")
diff <(tables local) <(tables results)
completed=$(squeue --noheader --states COMPLETED | wc -l)
((completed == 14)) || { echo "Slurm completed $completed jobs, not 14." >&2; exit 1; }
echo "Both runs on Slurm gave the $(tables local | wc -l) tables of the local run, byte for byte."
