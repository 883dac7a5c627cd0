import pytest


@pytest.fixture(autouse=True)
def _keep_process_settings(monkeypatch):
    """Stop a command that runs in the test's process from taking over its alarm signal and time zone."""
    monkeypatch.setattr("mcpyard.cli.authoring.interrupt_slow_tools", lambda: None)
    monkeypatch.setattr("mcpyard.cli.authoring.use_utc", lambda: None)
