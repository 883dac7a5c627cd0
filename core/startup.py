"""Keep the garbage collector out of a program's imports, where it would take a fifth of their time."""

import gc

_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000
"""The default of 700 would stop one episode several times."""


def pause_gc() -> None:
    """Stop collecting, before the imports. Nearly all that they make lasts as long as the program."""
    gc.disable()


def resume_gc() -> None:
    """Start collecting again after the imports. The collector skips the objects that they made."""
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    gc.enable()
