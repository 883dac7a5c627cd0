"""Check each section that a scenario cites against a clone of the specification's repository.

    .venv/bin/python tests/helpers/citations.py CLONE

In every revision that has the rule, the section must exist and hold the keyword of the scenario's level.
Whether it says what the scenario tests is for a reader to judge: `--show` prints those sentences.
"""

import re
import sys
from pathlib import Path

from mcpyard.interop.revisions import REVISIONS
from mcpyard.interop.scenarios import SCENARIOS


def section_text(clone, citation):
    """Return a cited section with its subsections, or None if there is none."""
    revision, place = citation.split()
    page, _, anchor = place.partition("#")
    folder = clone / "docs/specification" / revision
    files = [path for path in (folder / f"{page}.mdx", folder / page / "index.mdx") if path.exists()]
    if not files:
        return None

    text = files[0].read_text()
    if not anchor:
        return text
    for heading in re.finditer(r"^(#+) (.*)", text, re.MULTILINE):
        if re.sub(r"[^a-z0-9 -]", "", heading[2].lower()).replace(" ", "-") == anchor:
            return re.split(rf"^#{{1,{len(heading[1])}}} ", text[heading.end() :], flags=re.MULTILINE)[0]
    return None


def cited_sections():
    """Return the names of the scenarios by their citation and level."""
    cited = {}
    for scenario in SCENARIOS.values():
        for revision in filter(scenario.exists_in, REVISIONS):
            citation = scenario.at_level_of(revision).cite(revision)
            if citation:
                cited.setdefault((citation, scenario.level), set()).add(scenario.name)
    return cited


def main():
    cited = cited_sections()
    wrong = 0
    for (citation, level), names in sorted(cited.items()):
        text = section_text(Path(sys.argv[1]), citation)
        sentences = re.split(r"(?<=[.:]) ", " ".join((text or "").split()))
        rules = [sentence for sentence in sentences if level.upper() in sentence]
        if not rules:
            wrong += 1
            problem = "is missing" if text is None else f"has no {level.upper()}"
            print(f"{citation} {problem}: {', '.join(sorted(names))}")
        elif "--show" in sys.argv:
            print(f"{citation}: {', '.join(sorted(names))}", *rules, sep="\n    ")
    print(f"{len(cited)} citations, of which {wrong} are wrong")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
