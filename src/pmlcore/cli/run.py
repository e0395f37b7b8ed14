"""`pmlcore run`: the pipeline."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pmlcore.cli.terminal import show


def run(
    config: Annotated[Path, Argument(metavar="CONFIG", help="A YAML file, as init writes it.")],
    further: Annotated[
        list[str] | None, Argument(metavar="[-- ARGUMENTS]", help="For Snakemake.")
    ] = None,
    cores: Annotated[int | None, Option(metavar="N", min=1, help="Default: all.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder of results.")] = Path("results"),
    slurm: Annotated[bool, Option("--slurm", help="Submit the jobs to a Slurm cluster.")] = False,
) -> None:
    """Fit and report what a config names, redoing only what has changed.

    \b
    Examples:
      pmlcore run loans.yaml
      pmlcore run loans.yaml --cores 4 --out march
      pmlcore run loans.yaml -- --dry-run
      pmlcore run loans.yaml --slurm -- --jobs 20
    """
    from pmlcore.pipeline import launch

    pages = launch.run(config.expanduser(), out.expanduser(), cores, further or (), slurm)
    show("".join(f"{page}\n" for page in pages))
