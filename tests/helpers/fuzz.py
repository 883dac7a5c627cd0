"""Run the targets of fuzz_targets/ under atheris: `fuzz.py [AREA.TARGET [LIBFUZZER'S OPTIONS]]`.

With no name, each target runs for a minute. tests/core/test_fuzz.py runs them briefly, with no fuzzer.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from random import Random

from fuzz_targets import find_target, target_names

ODD_VALUES = [
    *("null", "true", "false", "[]", "{}", "[null]", "[[]]", "[{}]", '["a"]', '{"a": null}', '{"": {}}'),
    *("0", "-1", "1", "0.5", "1e308", "1e999", "NaN", "9" * 19, "9" * 400),
    *('""', '" "', '"a"', '"."', '"1"', r'"\u0000"', r'"\ud800"', r'"\n"', r'"\u2028"', '"é"'),
    json.dumps("a" * 300),
    "[" * 150 + "]" * 150,
]
_BEFORE_A_VALUE = re.compile(r"(?:^|[:=,\[]) *", re.MULTILINE)


def with_one_value_changed(data, random):
    """Replace one JSON value in a text with an odd one, or with another of its values.

    A random change of bytes mostly breaks the syntax, and then never gets past the library that parses it.
    """
    text = data.decode("latin-1")
    starts = [match.end() for match in _BEFORE_A_VALUE.finditer(text)]
    spans = []
    for start in random.sample(starts, min(len(starts), 6)):
        with suppress(ValueError, RecursionError):
            spans.append(slice(start, json.JSONDecoder().raw_decode(text, start)[1]))
    if not spans:
        return data

    new = random.choice(ODD_VALUES).encode()
    if random.random() < 0.2:
        new = data[spans[-1]]
    return data[: spans[0].start] + new + data[spans[0].stop :]


def fuzz(name, options):
    """Run one target in a scratch folder. An input that fails is saved in build/fuzz."""
    import atheris

    def mutate(data, max_size, seed):
        if seed % 3 == 0:
            return atheris.Mutate(data, max_size)
        random = Random(seed)
        if seed % 3 == 1:  # Most of the corpus is refused, and one more change seldom mends that.
            data = random.choice(target.samples)
        return with_one_value_changed(data, random)[:max_size]

    findings = Path("build/fuzz").absolute()
    findings.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("corpus").mkdir()
        with atheris.instrument_imports(include=["mcpyard"]):
            target = find_target(name)
            for number, sample in enumerate(target.samples):
                target(sample)  # Some modules are imported only when they are used.
                Path(f"corpus/{number}").write_bytes(sample)

        defaults = [
            "-max_total_time=60",
            "-timeout=20",
            "-len_control=0",
            f"-artifact_prefix={findings}/{name}-",
        ]
        atheris.Setup([sys.argv[0], *defaults, *options, "corpus"], target, custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    if len(sys.argv) > 1:
        fuzz(sys.argv[1], sys.argv[2:])
    else:
        for each in target_names():  # atheris ends the process after one target, so each gets its own.
            subprocess.run([sys.executable, __file__, each], check=True)
