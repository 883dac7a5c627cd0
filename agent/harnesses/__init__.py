"""Agent harnesses, such as Claude Code and Codex. These names are what a plug-in needs."""

from mcpyard.agent.harnesses.harness import Harness, HarnessLaunch, HarnessTurn

__all__ = ["Harness", "HarnessLaunch", "HarnessTurn"]
