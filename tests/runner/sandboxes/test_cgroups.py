from pathlib import Path

from mcpyard.runner.sandboxes import cgroups
from mcpyard.runner.sandboxes.config import SandboxLimits


def test_version_2_control_groups_get_the_limits_that_their_parent_offers(monkeypatch):
    """On a folder laid out like the kernel's."""
    Path("app/terminal").mkdir(parents=True)
    for name in ("cgroup.controllers", "cgroup.subtree_control"):
        Path("app", name).write_text("memory pids\n")
    Path("membership").write_text("0::/app/terminal\n")
    monkeypatch.setattr(cgroups, "ROOT", Path())
    monkeypatch.setattr(cgroups, "MEMBERSHIP", Path("membership"))
    assert set(cgroups.confine(7, "box", SandboxLimits(memory_mb=64, processes=9))) == {
        "memory_mb",
        "processes",
    }
    written = {file.name: file.read_text() for file in Path("app/box").iterdir()}
    assert written == {"memory.max": str(2**26), "memory.swap.max": "0", "pids.max": "9", "cgroup.procs": "7"}
