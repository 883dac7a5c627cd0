"""A support desk under a written policy that its tools don't enforce. The reference for conversations."""

from mcpyard.env_server.bundled.helpdesk import billing, customers, generator, messages, subscriptions
from mcpyard.env_server.bundled.helpdesk.base import env

__all__ = ["billing", "customers", "env", "generator", "messages", "subscriptions"]
