"""JUnit XML, as CI services read it."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

_TAGS = {"failed": "failure", "error": "error", "skipped": "skipped"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Case(NamedTuple):
    suite: str
    name: str
    seconds: float
    status: Literal["passed", "failed", "error", "skipped"]
    message: str = ""
    detail: str = ""


def junit_xml(cases: Iterable[Case]) -> bytes:
    suites: dict[str, list[Case]] = {}
    for case in cases:
        suites.setdefault(case.suite, []).append(case)
    root = Element("testsuites", _totals("mcpyard", [case for suite in suites.values() for case in suite]))
    for name, members in suites.items():
        suite = SubElement(root, "testsuite", _totals(name, members))
        for case in members:
            element = SubElement(
                suite, "testcase", classname=name, name=case.name, time=f"{case.seconds:.3f}"
            )
            if case.status != "passed":
                SubElement(element, _TAGS[case.status], message=case.message).text = case.detail
    indent(root)
    text = tostring(root, "unicode")
    legal = _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], text)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{legal}\n'.encode()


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
