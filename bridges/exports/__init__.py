"""Our tasks in the formats of other harnesses. Each export carries the task and our grader in an image."""
