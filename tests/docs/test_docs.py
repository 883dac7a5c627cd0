"""The manual's examples and links."""

import re
import sys
from pathlib import Path

import pytest

from doc_examples import BLOCK, run_examples
from support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def has_examples(page):
    return any(language in ("console", "python") for language, _, _ in BLOCK.findall(page.read_text()))


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
@pytest.mark.e2e
def test_the_examples_work(page):
    run_examples(page, Path(sys.executable).parent)


def anchors(page):
    """Return the names that GitHub gives to a page's headings."""
    prose = BLOCK.sub("", page.read_text())
    headings = re.findall(r"^#+ (.+)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading_that_exist():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", BLOCK.sub("", page.read_text())):
            file, _, anchor = link.partition("#")
            target = page.parent / (file or page.name)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_architecture_page_names_real_files_and_a_path_of_about_5000_lines():
    page = (ROOT / "docs/architecture.md").read_text()
    source_file = re.compile(r"`([\w/]+\.py)`")
    assert [name for name in source_file.findall(page) if not (ROOT / name).is_file()] == []
    path = source_file.findall(page.partition("## A reading path")[2].partition("\n## ")[0])
    assert 4000 < sum((ROOT / name).read_text().count("\n") for name in path) < 6000
