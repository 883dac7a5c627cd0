"""Tools for the author of a task: start one, test its grader, and replay or regrade its episodes."""
