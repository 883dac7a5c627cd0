"""What goes into our images."""

from importlib.metadata import requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from mcpyard.errors import InputError
from mcpyard.images.context import Recipe, requirements_beside

from support import ROOT


def test_the_images_pin_all_that_they_install_to_the_tested_versions():
    pins = [line for line in (ROOT / "images/requirements.txt").read_text().splitlines() if "==" in line]
    tested = {canonicalize_name(line) for line in (ROOT / "constraints.txt").read_text().splitlines()}
    assert set(map(canonicalize_name, pins)) <= tested
    names = {pin.partition("==")[0] for pin in pins}
    needs = [Requirement(line) for name in names for line in requires(name) or ()]
    assert {canonicalize_name(each.name) for each in needs if not each.marker} <= names


def test_a_tag_follows_the_content_and_no_image_holds_a_task():
    recipes = [
        Recipe("agent"),
        Recipe("environment"),
        Recipe("environment", ("a",)),
        Recipe("agent", base="b"),
    ]
    assert len({recipe.tag() for recipe in recipes * 2}) == 4
    assert not [name for recipe in recipes for name in recipe.files() if name.endswith((".toml", ".pyc"))]


def test_an_environments_requirements_leave_out_mcpyard_and_refuse_local_files():
    text = "\ufeff# why\r\nMcpYard[model]>=0.1\r\n\r\nmcpyard-extra==1  # note\r\n"
    Path("requirements.txt").write_text(text)
    assert requirements_beside(Path("shop.py")) == ("mcpyard-extra==1",)
    Path("requirements.txt").write_text("a\n-r more.txt")
    with pytest.raises(InputError, match=r"requirements\.txt:2: names a local file"):
        requirements_beside(Path("shop.py"))
