"""`mcpyard play`: a console in which a person plays the agent, and saves that as a task."""
