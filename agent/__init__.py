"""Every kind of agent, the users who talk to them, and the programs that run in their sandboxes."""
