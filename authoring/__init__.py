"""Tools for the author of a task: start one, test its grader, and replay or regrade its episodes.

`check` is mutation testing, and starts in checking.py. It plays the solution (solution.py), derives mutants
from it (mutants.py, and a `*_mutants.py` for each kind), and plays and judges them (mutation.py).
"""
