"""JUnit XML, as CI services read it."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

_TAGS = {"failed": "failure", "error": "error", "skipped": "skipped"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Case(NamedTuple):
    """One test case."""

    suite: str
    name: str
    seconds: float
    status: Literal["passed", "failed", "error", "skipped"]
    message: str = ""
    detail: str = ""


def junit_xml(cases: Iterable[Case]) -> bytes:
    """Return a JUnit file. A character that XML can't hold is written as Python's escape for it."""
    all_cases = list(cases)
    suites: dict[str, list[Case]] = {}
    for case in all_cases:
        suites.setdefault(case.suite, []).append(case)

    root = Element("testsuites", _totals("mcpyard", all_cases))
    for name, members in suites.items():
        suite = SubElement(root, "testsuite", _totals(name, members))
        for case in members:
            _add_case(suite, case)
    indent(root)

    text = _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'.encode()


def _add_case(suite: Element, case: Case) -> None:
    element = SubElement(suite, "testcase", classname=case.suite, name=case.name, time=f"{case.seconds:.3f}")
    if case.status != "passed":
        problem = SubElement(element, _TAGS[case.status], message=case.message)
        problem.text = case.detail


def _totals(name: str, cases: Sequence[Case]) -> dict[str, str]:
    statuses = [case.status for case in cases]
    return {
        "name": name,
        "tests": str(len(cases)),
        "failures": str(statuses.count("failed")),
        "errors": str(statuses.count("error")),
        "skipped": str(statuses.count("skipped")),
        "time": f"{sum(case.seconds for case in cases):.3f}",
    }
