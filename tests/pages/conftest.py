import html
import re

import pytest

from pmlcore.pages.regression import write_report
from pmlcore.report import canvas


@pytest.fixture
def words(tmp_path, monkeypatch):
    """A report's text. Drawing takes most of the time, and is tested once."""
    monkeypatch.setattr(canvas, "as_svg", lambda panel, prefix: "")

    def read(fits, **options):
        fits = fits if isinstance(fits, dict) else {"model": fits}
        write_report(fits, tmp_path / "report.html", **options)
        body = (tmp_path / "report.html").read_text(encoding="utf-8").partition("<body>")[2]
        text = " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())
        assert not re.search(r"\bnan\b", text)
        return text

    return read
