"""Run the manual's worked pages, and write their output and figures back into them.

A page is worked if some of its code is followed by a block that opens with ```text title="Output".
Its Python and its shell commands run in order, in a scratch folder that has the example tables.
A figure is the file there that an image's title names, or else the file of the image's own name.
"""

import argparse
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path
from textwrap import dedent
from typing import Any

from gallery import copy_figure

ROOT = Path(__file__).parents[1]
OUTPUT = '```text title="Output"\n'
BLOCK = re.compile(
    r"^ *```(?P<language>python|py|sh)\n(?P<code>.*?)^ *```\n"
    rf"(?:\n{OUTPUT}(?P<output>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)
IMAGE = re.compile(r'!\[[^]]*\]\((\S+?)(?: "(.+)")?\)')


def run(page: Path, folder: Path) -> tuple[str, dict[str, Any]]:
    """Run a page in an empty folder. Give its text with fresh output, and its variables."""
    text = page.read_text(encoding="utf-8")
    names: dict[str, Any] = {"__name__": "__main__"}

    def refresh(block: re.Match[str]) -> str:
        code, printed = dedent(block["code"]), io.StringIO()
        if block["language"] != "sh":
            padding = "\n" * text.count("\n", 0, block.start("code"))  # for a traceback's lines
            with redirect_stdout(printed):
                exec(compile(padding + code, page, "exec"), names)
        elif OUTPUT in text:  # other pages' commands install things, or name files of the reader's
            printed.write(_shell(code))
        if block["output"] is None:
            return block[0]
        output = "".join(line.rstrip() + "\n" for line in printed.getvalue().splitlines())
        return text[block.start() : block.start("output")] + output + "```\n"

    shutil.copytree(ROOT / "config", folder / "config")
    with chdir(folder):
        return BLOCK.sub(refresh, text), names


def _shell(commands: str) -> str:
    """The standard output of commands, in which `pmlcore` is that of this environment."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.check_output(
        ["sh", "-ec", commands], env=os.environ | {"PATH": path}, encoding="utf-8"
    )


def figures(page: Path, folder: Path) -> dict[Path, Path]:
    """For each image that a worked page shows, the file that its run in `folder` has drawn."""
    images = IMAGE.findall(page.read_text(encoding="utf-8"))
    return {page.parent / name: folder / (title or name) for name, title in images}


def worked_pages() -> list[Path]:
    pages = sorted(ROOT.glob("docs/**/*.md"))
    return [page for page in pages if f"\n{OUTPUT}" in page.read_text(encoding="utf-8")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    pages = {page.stem: page for page in worked_pages()}
    parser.add_argument("names", nargs="*", help=f"Default: all of {', '.join(pages)}")
    names = parser.parse_args().names or pages
    if unknown := set(names) - set(pages):
        parser.error(f"there is no worked page {min(unknown)!r}. Choose from {', '.join(pages)}.")
    for page in map(pages.__getitem__, names):
        print(page.relative_to(ROOT), flush=True)
        with tempfile.TemporaryDirectory() as folder:
            text, _ = run(page, Path(folder))
            for shown, drawn in figures(page, Path(folder)).items():
                copy_figure(drawn, shown)
        page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
