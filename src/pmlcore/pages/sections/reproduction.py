"""What is needed to get the same numbers again."""

from pmlcore.pages.sections.subject import Subject
from pmlcore.report import Facts, Section


def section(subject: Subject) -> Section:
    fit, specification = subject.fit, subject.fit.specification
    settings = specification.settings
    lines = {
        "Seed": str(fit.seed),
        "Settings": f"method={specification.method!r}, chains={settings.chains}, "
        f"draws={settings.draws}",
        "Data (SHA-256)": fit.provenance.digest,
        "Versions": ", ".join(" ".join(pair) for pair in fit.provenance.versions.items()),
        "Seconds": ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in fit.timings.items()),
    }
    return Section("Provenance", [Facts(lines)])
