"""Copy the figures that docs/studies.md shows from a run's results into docs/gallery/."""

import argparse
import re
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[1]


def copy_figure(source: Path, target: Path) -> None:
    """Copy a PNG with a palette, which makes it a third as large and spares the repository."""
    with Image.open(source) as figure:
        small = figure.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    small.save(target, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=ROOT / "results")
    studies, gallery = parser.parse_args().results / "studies", ROOT / "docs" / "gallery"
    page = (ROOT / "docs" / "studies.md").read_text(encoding="utf-8")
    gallery.mkdir(exist_ok=True)
    for name in re.findall(r"\(gallery/(\w+)\.png\)", page):
        if not (source := studies / name / "figure.png").is_file():
            parser.error(f"there is no {source}. Run `snakemake --cores 2` first.")
        copy_figure(source, gallery / f"{name}.png")


if __name__ == "__main__":
    main()
