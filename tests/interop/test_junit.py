"""An interop run as JUnit XML."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from mcpyard.interop.assessment import make_result
from mcpyard.interop.baseline import Baseline
from mcpyard.interop.junit import save_junit
from mcpyard.interop.scenarios import PLAIN


@pytest.mark.parametrize(
    ("verdict", "known", "tags"),
    [
        ("passed", False, []),
        ("passed", True, ["failure"]),
        ("failed", False, ["failure"]),
        ("failed", True, ["skipped"]),
        ("skipped", True, ["skipped"]),
    ],
)
def test_a_case_fails_only_if_the_baseline_does_not_expect_its_verdict(verdict, known, tags):
    result = make_result(PLAIN, verdict, ["Because."], None)
    result = Baseline(format=2, failures=["plain"] if known else []).applied_to(result, None)
    save_junit(Path("a.xml"), [result])
    assert [child.tag for child in ElementTree.parse("a.xml").find(".//testcase")] == tags
