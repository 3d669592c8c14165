"""Writes docs/reference from the settings, the commands and the docstrings: `python docs/tools/reference.py`.

The pages are plain Markdown and are committed, so that they can be read without building the site.
"""

import ast
import dataclasses
import functools
import importlib
import inspect
import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

import aggregator
import experts
from aggregator import portfolio, settings
from aggregator.api.pipeline import CallbackSettings
from aggregator.cli import app
from aggregator.losses import LOSSES
from aggregator.rules import RULES
from experts.specs import FAMILIES

FOLDER = Path(__file__).parents[1] / "reference"
BANNER = "<!-- Written by docs/tools/reference.py. Edit the code, and run `make docs`. -->"
USERS = {
    "`run`": settings.RunSettings,
    "`replay`": settings.ReplaySettings,
    "`Pipeline`": CallbackSettings,
    "`Aggregator`": settings.AggregatorSettings,
    "pools": settings.PooledSettings,
    "posted streams": settings.PostedSettings,
}
PUBLIC = {
    "aggregator": aggregator.__all__,
    "aggregator.api.results": ["Result"],
    "aggregator.api.pipeline": ["Forecast", "Scored"],
    "aggregator.core.regret": ["Regret"],
    "aggregator.estimators": ["AggregatedRegressor", "AggregatedForecaster"],
    "experts": experts.__all__,
    "experts.base": ["Expert", "Observations", "Requests", "Forecasts"],
    "streams.reader": ["read"],
}
PORTFOLIO = {
    "aggregator.portfolio": ["minimize", *(name for name in portfolio.__all__ if name not in ("minimize", "METHODS"))]
}


def pages() -> dict[str, str]:
    parts = {
        "settings.md": _settings(),
        "commands.md": _commands(),
        "python.md": _library("Python", PUBLIC),
        "catalogue.md": _catalogue(),
        "portfolio.md": _library("Noisy optimisation", PORTFOLIO),
    }
    return {name: "\n\n".join([*filter(None, page), BANNER]) + "\n" for name, page in parts.items()}


def _settings() -> Iterator[str]:
    yield "# Settings"
    yield (
        "Each is an option on the command line, a keyword in Python, and a field of a stream's settings over HTTP. "
        "Those of `run` are also `forecast`'s. *Pools* are the service's streams with a target, and *posted streams* "
        "are the others. Where the command line has values with commas, Python and HTTP also take a list."
    )
    users: dict[tuple[str, ...], list[str]] = {}
    for user, kind in USERS.items():
        for name, option in kind.options().items():
            default = kind.__dataclass_fields__[name].default
            users.setdefault((name, _flag(name, option), _meaning(option.help, default)), []).append(user)
    sections: dict[tuple[str, ...], list[tuple[str, ...]]] = {}
    for (name, flag, meaning), own in users.items():
        has_flag = "`run`" in own or "`replay`" in own
        sections.setdefault(tuple(own), []).append((f"`{flag}`" * has_flag, f"`{name}`", meaning))
    for own, rows in sorted(sections.items(), key=lambda section: -len(section[0])):
        yield "## Everywhere" if len(own) == len(USERS) else f"## In {', '.join(own)}"
        yield _table(["Option", "Keyword", "Meaning"], rows)


def _flag(name: str, option: settings.Option) -> str:
    flag = settings.flag(name, option)
    if option.metavar:
        return f"{flag} {option.metavar}"
    return flag if option.flag else f"{flag}/--no-{flag.removeprefix('--')}"


def _meaning(text: str, default: Any) -> str:
    is_untold = default is not False and default not in (None, ()) and "default" not in text.lower()
    return f"{text} Default: `{default}`." if is_untold else text


def _commands() -> Iterator[str]:
    yield "# Commands"
    yield "A mistake exits with 2 and one message, and leaves earlier files as they were. A bug exits with 1."
    shared = {name for kind in USERS.values() for name in kind.options()}
    for name, command in _leaves(typer.main.get_command(app)):
        arguments = [own.metavar for own in command.params if own.param_type_name == "argument"]
        options = [own for own in command.params if own.param_type_name == "option"]
        taken = [own for own in options if own.name in shared]
        yield f"## `{name}`"
        yield f"`{' '.join(['aggregator', name, *arguments])}`"
        yield command.help
        yield _table(["Option", "Meaning"], [_option(own) for own in options if own not in taken or len(taken) == 1])
        if len(taken) > 1:
            yield f"It takes these [settings](settings.md): {', '.join(f'`{own.opts[0]}`' for own in taken)}."


def _leaves(group: Any) -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from ((f"{name} {own}", leaf) for own, leaf in _leaves(command))
        else:
            yield name, command


def _option(option: Any) -> tuple[str, str]:
    value = option.metavar or ("" if option.is_flag else option.name.upper())
    variable = f" Also `${option.envvar}`." if option.envvar else ""
    default = None if option.required else option.default
    return f"`{option.opts[0]} {value}`".replace(" `", "`"), _meaning(option.help, default) + variable


def _catalogue() -> Iterator[str]:
    yield "# Rules, losses and experts"
    yield (
        "Write a name with its settings as `hedge:eta=0.1,per_lead=true`, or in Python as `Hedge(eta=0.1)`. "
        "[Rules and losses](../rules.md) explains the symbols and the settings, and helps to choose."
    )
    homes = {"aggregator.rules": RULES, "aggregator.losses": LOSSES}
    yield _imports({module: [kind.__name__ for kind in kinds.values()] for module, kinds in homes.items()})
    for title, kinds in ("Rules", RULES), ("Losses", LOSSES):
        yield f"## {title}"
        for name, kind in kinds.items():
            defaults = ", ".join(f"{own.name}={own.default!r}" for own in dataclasses.fields(kind))
            yield from (f"### `{name}`", f"`{kind.__name__}({defaults})`", _prose(kind))
            if kinds is RULES:  # the longer derivations head their files
                yield inspect.getdoc(inspect.getmodule(kind))
    yield "## Built-in experts"
    yield (
        "`--expert FAMILY:SETTING=VALUE` adds one. [Experts](../experts.md) says what each is. "
        "[Pretrained models](../models.md#pretrained-models) have settings of their own."
    )
    rows = [
        (f"`{name}`", ", ".join(f"`{key}={own.default}` ({own.low:g} to {own.high:g})" for key, own in known.items()))
        for name, (_, known) in FAMILIES.items()
    ]
    yield _table(["Family", "Settings, with the default pool's values and their bounds"], rows)


def _library(title: str, names: dict[str, list[str]]) -> Iterator[str]:
    yield f"# {title}"
    yield _imports(names, "import math", "from pathlib import Path", "import numpy as np", "import pandas as pd")
    for module, own in names.items():
        for name in own:
            thing = getattr(importlib.import_module(module), name)
            yield from (f"## `{name}`", _signature(f"{module}.{name}", thing), _prose(thing))
            if inspect.isclass(thing):
                yield _table(["Field", "Type", "Meaning"], _fields(thing))
                yield _table(["Member", "Meaning"], _members(thing))


def _imports(names: dict[str, list[str]], *usual: str) -> str:
    lines = [*usual, *(f"from {module} import {', '.join(own)}" for module, own in names.items())]
    return "The examples assume:\n\n```pycon\n" + "".join(f">>> {line}\n" for line in lines) + "```"


def _signature(name: str, thing: Any) -> str:
    """With the types as they are spelled in the source."""
    function = vars(thing).get("__init__") if inspect.isclass(thing) else thing
    if hasattr(function, "__signature__"):  # its keywords are made from a class of settings
        parameters = inspect.signature(function).parameters.values()
        first = [own for own in parameters if own.kind is not own.KEYWORD_ONLY and own.name != "self"]
        listed = ", ".join(str(own.replace(annotation=own.empty)) for own in first)
        return f"`{name}({listed}, **settings)`, with [these settings](settings.md)."
    if getattr(function, "__module__", None) != thing.__module__ or dataclasses.is_dataclass(thing):
        return f"`{name}`"
    tree = _tree(function)
    arguments = re.sub(r"^(self|cls)(, )?", "", ast.unparse(tree.args)).replace("=", " = ")
    returned = ast.unparse(tree.returns).strip("'")
    return f"`{name}({arguments}){'' if returned == 'None' else f' -> {returned}'}`"


def _prose(thing: Any) -> str:
    """A docstring as Markdown. The list of settings that ends some has a page of its own."""
    paragraphs = inspect.cleandoc(thing.__doc__).partition("\n\nArgs:")[0].split("\n\n")
    return "\n\n".join(f"```pycon\n{text}\n```" if text.startswith(">>>") else text for text in paragraphs)


def _fields(kind: type) -> Iterator[tuple[str, str, str]]:
    for node, after in itertools.pairwise([*_tree(kind).body, None]):
        if isinstance(node, ast.AnnAssign) and not re.match("ClassVar|KW_ONLY", ast.unparse(node.annotation)):
            remark = after.value.value if isinstance(after, ast.Expr) else ""
            yield f"`{node.target.id}`", f"`{ast.unparse(node.annotation)}`", remark


def _members(kind: type) -> Iterator[tuple[str, str]]:
    for name, member in vars(kind).items():
        is_value = isinstance(member, property | functools.cached_property)
        function = member.__func__ if isinstance(member, classmethod) else member
        is_public = name == "__call__" or not name.startswith("_")
        if is_public and (is_value or inspect.isfunction(function)) and function.__doc__:
            yield f"`{name}`" if is_value else _signature(name, function), function.__doc__


def _tree(thing: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Columns that are blank throughout are left out."""
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    used = [i for i in range(len(header)) if any(row[i] for row in cells)]
    lines = [header, ["---"] * len(header), *cells] if cells else []
    return "\n".join(f"| {' | '.join(line[i] for i in used)} |" for line in lines)


if __name__ == "__main__":
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
