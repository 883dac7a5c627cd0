"""What all kinds of mutants share."""

from mcpyard.authoring.mutants import Mutant, without_repeated_guesses
from mcpyard.script import Step


def test_only_the_very_same_guess_is_skipped():
    values = [1, True, 1.0, "1", 1, True]
    guesses = [Mutant("guess", [Step.literal("put", {"v": value})], guessed_step=0) for value in values]
    others = [Mutant("other", []), Mutant("other", [])]
    kept = list(without_repeated_guesses(guesses + others))
    assert list(map(id, kept)) == list(map(id, guesses[:4] + others))
