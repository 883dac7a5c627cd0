"""`mcpyard view`: one page that needs no network. Python makes its data, and its scripts draw it."""
