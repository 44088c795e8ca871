"""Every public name is in the API reference, with an example that pytest runs as a doctest."""

import doctest
import inspect
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path

import treefast

PAGES = (Path(__file__).parents[1] / "docs" / "api").glob("*.md")
MODULES = [import_module(re.search(r"^::: (\S+)", page.read_text(), re.M)[1]) for page in PAGES]
PUBLIC = {name: getattr(module, name) for module in MODULES for name in module.__all__}
METHODS = (property, cached_property, classmethod, staticmethod)


def test_the_reference_has_every_public_name():
    assert set(treefast.__all__) <= PUBLIC.keys()
    paths = Path(*treefast.__path__).glob("[!_]*/*.py")
    layers = {f"treefast.{path.parent.name}" for path in paths}
    assert layers - {module.__name__ for module in MODULES} == {"treefast.data"}


def test_every_public_name_has_an_example_that_runs_and_shows_a_result():
    def has_example(public):
        examples = doctest.DocTestParser().get_examples(public.__doc__ or "")
        return any(each.want and not each.options.get(doctest.SKIP) for each in examples)

    assert [name for name, public in PUBLIC.items() if not has_example(public)] == []


def test_every_public_method_has_a_docstring():
    members = [
        inspect.getattr_static(public, name)
        for public in filter(inspect.isclass, PUBLIC.values())
        for name in dir(public)
        if not name.startswith("_")
    ]
    methods = [each for each in members if inspect.isfunction(each) or isinstance(each, METHODS)]
    assert [getattr(each, "fget", each) for each in methods if not each.__doc__] == []
