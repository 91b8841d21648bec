"""The template environment."""

import jinja2
import jinja2.nodes
import pytest

from dbp_cv.report.page_rendering import TEMPLATE_DIRECTORY, create_environment


@pytest.mark.parametrize(
    "source", ["{{ missing }}", "{% if missing %}{% endif %}", "{% if text.missing %}{% endif %}"]
)
def test_undefined_name_raises(source):
    with pytest.raises(jinja2.UndefinedError, match="missing"):
        create_environment().from_string(source).render(text="")


@pytest.mark.parametrize("name", sorted(path.name for path in TEMPLATE_DIRECTORY.glob("*.jinja")))
def test_template_uses_only_registered_filters(name):
    """Jinja detects an unknown filter in a conditional branch only when that branch runs."""
    environment = create_environment()
    tree = environment.parse((TEMPLATE_DIRECTORY / name).read_text(encoding="utf-8"))
    filter_names = {node.name for node in tree.find_all(jinja2.nodes.Filter)}
    assert filter_names <= environment.filters.keys()
