"""Our tasks on OpenEnv's wire, for trainers. OpenEnv itself can't be installed beside this MCP SDK."""
