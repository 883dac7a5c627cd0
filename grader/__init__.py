"""Grading: pure functions of a task and its evidence, and the checkers that gather that evidence."""
