"""A Griffe extension that gives the API reference its docstrings as Markdown.

Griffe's own parser would drop entries that name several parameters over two lines, and take the
first of a set of choices for the default.
"""

import inspect
import re

import griffe

# Fail early: Griffe would ignore a failed import and omit classes from the site.
import treefast  # noqa: F401

HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
EXAMPLE = re.compile(r"^>>> .*?(?=\n\n|\Z)", re.MULTILINE | re.DOTALL)
# Names, continued after a final comma; an optional type; then the indented description.
ENTRY = re.compile(r"^(\S(?:[^:\n]*,\n)*[^:\n]*)(?::(.*))?((?:\n    .*)*)", re.MULTILINE)
LISTS = {"Parameters", "Attributes", "Returns", "Yields", "Raises"}


def format_entry(entry):
    names, kind, description = entry.groups()
    names = " ".join(names.split()).replace("*", r"\*")
    head = f"- **{names}**" + (f": {kind.strip()}" if kind else "")
    return head + ("<br>" + description if description else "")


def to_markdown(docstring):
    summary, *sections = HEADING.split(docstring)
    parts = [summary]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        parts += [f"**{title}**", ENTRY.sub(format_entry, body) if title in LISTS else body]
    return EXAMPLE.sub(r"```pycon\n\g<0>\n```", "\n\n".join(parts)).replace("<BLANKLINE>", "")


class MarkdownDocstrings(griffe.Extension):
    def on_instance(self, *, obj, **_):
        for decorator in obj.decorators if obj.is_class else ():
            if decorator.callable_path.endswith(".generate_init"):  # Griffe then adds `__init__`.
                decorator.value.function = griffe.ExprName("dataclasses.dataclass")
        if obj.docstring is None:
            return
        text = obj.docstring.value
        if obj.is_class and "{shared}" in text:  # A decorator fills it in at import.
            text = inspect.getdoc(griffe.dynamic_import(obj.path))
        obj.docstring.value = to_markdown(text)
