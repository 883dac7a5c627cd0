"""A target for each parser that we wrote or wrap, by area. Any input must be read or refused, never crash.

A target takes bytes, and returns whether they were read. Its samples are valid, so they must all be read.
No target opens a socket or starts a program, whatever its input names.
"""

import asyncio
import importlib
import json
import pkgutil


def target(*samples):
    """Mark a function as a target. A sample is bytes, or else a value that is written as JSON."""

    def mark(function):
        function.samples = [as_bytes(sample) for sample in samples]
        return function

    return mark


def as_bytes(sample):
    if isinstance(sample, bytes):
        return sample
    return json.dumps(sample).encode()


def as_lines(*values):
    return b"".join(as_bytes(value) + b"\n" for value in values)


def target_names():
    """Return each target's name, as `AREA.FUNCTION`."""
    names = []
    for area in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{area.name}")
        names += [f"{area.name}.{name}" for name, value in vars(module).items() if hasattr(value, "samples")]
    return names


def find_target(name):
    return pkgutil.resolve_name(f"{__name__}.{name}")


def check_refusal(error):
    """Check that each problem of an `InputError` says what is wrong, and in which file."""
    assert error.problems
    for problem in error.problems:
        assert problem.what and problem.file, problem


def refuse_constant(name):
    """A `parse_constant` for output of ours, which must hold no NaN or Infinity."""
    raise AssertionError(f"JSON has no {name}")


def reader_of(data):
    reader = asyncio.StreamReader()
    reader.feed_data(data)
    reader.feed_eof()
    return reader
