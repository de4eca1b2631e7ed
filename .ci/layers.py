#!/usr/bin/env python3
"""Checks that no crate's top-level modules import each other in a circle, and that core's form layers.

Usage: layers.py [CRATE_FOLDER ...]

Without arguments it checks every crate of the workspace. An import is any path that begins with `crate` or `super`,
in a `use` declaration or inline. A name that is taken from the crate's root counts as an import from the module that
the root takes it from. Comments, strings and `#[cfg(test)]` modules do not count.
"""

import re
import sys
import tomllib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

# For each crate that has layers, its top-level modules. Each may import only those before it.
LAYERS = {
    "tejo-core": [
        "base",
        "data",
        "metrics",
        "plan",
        "channel",
        "state",
        "job",
        "operator",
        "graph",
        "builtin",
        "runtime",
        "distributed",
        "testkit",
    ],
}

LEXEME = re.compile(
    r"""
      (?P<comment> //[^\n]* )
    | (?P<block_comment> /\* )
    | (?P<literal> [bc]?r(?P<hashes>\#*)".*?"(?P=hashes) | [bc]?"(?:\\.|[^"\\])*" | b?'(?:\\.[^']*|[^'\\])' )
    | (?P<code> (?:r\#)?\w+ | :: | \S )
    """,
    re.VERBOSE | re.DOTALL,
)
COMMENT_BRACKET = re.compile(r"/\*|\*/")
TEST_ONLY = re.compile(r"cfg\((all\()?(doc)?test[,)]")
DEFINING_KEYWORDS = {"const", "enum", "fn", "mod", "static", "struct", "trait", "type"}

Segments = tuple[str, ...]


@dataclass(frozen=True)
class Token:
    text: str
    line: int


@dataclass(frozen=True)
class Reference:
    """A path in the source, with the name that it binds if it is in a `use` declaration."""

    segments: Segments
    line: int
    binding: str | None = None


@dataclass
class Module:
    path: Segments
    file: Path
    is_inline: bool
    references: list[Reference] = field(default_factory=list)
    definitions: set[str] = field(default_factory=set)
    # The first line on which each word appears, to tell what a glob import is used for.
    words: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Import:
    importer: str
    imported: str
    place: str
    is_through_root: bool

    def __str__(self) -> str:
        return f"{self.place}: `{self.importer}` imports `{self.imported}`"


def end_of_block_comment(source: str, start: int) -> int:
    depth = 0
    for bracket in COMMENT_BRACKET.finditer(source, start):
        depth += 1 if bracket[0] == "/*" else -1
        if depth == 0:
            return bracket.end()
    return len(source)


def tokenize(source: str) -> list[Token]:
    """The tokens of Rust source, without comments. A literal is one token."""
    tokens = []
    position = 0
    line = 1
    while lexeme := LEXEME.search(source, position):
        line += source.count("\n", position, lexeme.start())
        if lexeme["code"] or lexeme["literal"]:
            tokens.append(Token(lexeme[0], line))
        position = end_of_block_comment(source, lexeme.start()) if lexeme["block_comment"] else lexeme.end()
        line += source.count("\n", lexeme.start(), position)
    return tokens


class Cursor:
    """A position in a list of tokens."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = deque(tokens)

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[ahead].text if ahead < len(self.tokens) else ""

    def take(self) -> Token:
        return self.tokens.popleft()

    def skip(self, text: str) -> bool:
        is_next = self.peek() == text
        if is_next:
            self.take()
        return is_next

    def take_group(self) -> list[Token]:
        """Takes the opening bracket that is next, with all up to its partner, and returns what is between them."""
        opening = self.take().text
        closing = {"(": ")", "[": "]", "{": "}"}[opening]
        inside = []
        depth = 1
        while self.tokens:
            token = self.take()
            depth += (token.text == opening) - (token.text == closing)
            if depth == 0:
                break
            inside.append(token)
        return inside

    def take_paths(self, prefix: Segments = ()) -> Iterator[Reference]:
        """Takes a path or a tree of paths, such as `a::{b, c::d as e}`."""
        line = self.tokens[0].line
        segments = prefix
        self.skip("::")
        while self.peek().isidentifier() or self.peek() == "*":
            segments += (self.take().text,)
            if not self.skip("::"):
                break
        else:
            if self.peek() == "{":
                branches = Cursor(self.take_group())
                while branches.tokens:
                    yield from branches.take_paths(segments)
                    if branches.tokens:
                        branches.take()
                return
        if len(segments) > 1 and segments[-1] == "self":
            segments = segments[:-1]
        if segments:
            yield Reference(segments, line, self.take().text if self.skip("as") else segments[-1])


def read_modules(module: Module, tokens: list[Token], folder: Path) -> Iterator[Module]:
    """Fills in a module from its tokens, and yields it and its descendants, whose files are in `folder`."""
    yield module
    cursor = Cursor(tokens)
    attributes: list[str] = []
    while cursor.tokens:
        if cursor.peek() == "#" and cursor.peek(1) == "[":
            cursor.take()
            attribute = cursor.take_group()
            attributes.append("".join(token.text for token in attribute))
            continue
        if cursor.skip("pub"):
            if cursor.peek() == "(":
                cursor.take_group()
            continue

        if cursor.peek() == "mod" and cursor.peek(2) in (";", "{"):
            yield from read_child(module, cursor, attributes, folder)
        elif cursor.peek() == "use" and cursor.peek(1) != "<":
            cursor.take()
            module.references.extend(cursor.take_paths())
        elif cursor.peek() in ("crate", "super") and cursor.peek(1) == "::":
            module.references.extend(Reference(path.segments, path.line) for path in cursor.take_paths())
        else:
            token = cursor.take()
            module.words.setdefault(token.text, token.line)
            if token.text in DEFINING_KEYWORDS:
                module.definitions.add(cursor.peek())
        attributes = []


def read_child(parent: Module, cursor: Cursor, attributes: list[str], folder: Path) -> Iterator[Module]:
    """Takes a `mod` item, and yields that module and its descendants unless they are only for tests."""
    cursor.take()
    name = cursor.take().text
    body = cursor.take_group() if cursor.peek() == "{" else None
    if any(TEST_ONLY.match(attribute) for attribute in attributes):
        return

    path = (*parent.path, name)
    if body is not None:
        yield from read_modules(Module(path, parent.file, is_inline=True), body, folder / name)
        return

    stated = [parent.file.parent / text[6:-1] for text in attributes if text.startswith('path="')]
    for file in [*stated, folder / f"{name}.rs", folder / name / "mod.rs"]:
        if file.is_file():
            children = file.parent if file in stated else folder / name
            yield from read_modules(Module(path, file, is_inline=False), tokenize(file.read_text()), children)
            return
    sys.exit(f"{parent.file}: module `{name}` has no file")


def from_root(module: Module, segments: Segments) -> Segments | None:
    """The path as the crate's root would write it, or None if it does not begin with `crate` or `super`."""
    if segments[0] == "crate":
        return segments[1:]
    if segments[0] != "super":
        return None
    base = module.path
    while segments and segments[0] == "super":
        base = base[:-1]
        segments = segments[1:]
    return base + segments


def names_in_root(modules: list[Module]) -> dict[str, str]:
    """For each name that the crate's root has from a top-level module, that module."""
    root = modules[0]
    owners = {module.path[0]: module.path[0] for module in modules[1:]}
    for reference in root.references:
        segments = tuple(segment for segment in reference.segments if segment not in ("crate", "self"))
        if reference.binding is None or not segments or segments[0] not in owners:
            continue
        names = {reference.binding}
        if reference.binding == "*":
            exporters = [module for module in modules if module.path == segments[:-1]]
            names = {name for module in exporters for name in module.definitions}
            names |= {used.binding for module in exporters for used in module.references if used.binding}
        for name in names:
            owners.setdefault(name, owners[segments[0]])
    return owners


def imports_of(modules: list[Module]) -> Iterator[Import]:
    owners = names_in_root(modules)
    for module in modules[1:]:
        for reference in module.references:
            segments = from_root(module, reference.segments)
            if not segments:
                continue
            names = module.words if segments[0] == "*" else {segments[0]: reference.line}
            for name, line in names.items():
                owner = owners.get(name)
                is_through_root = owner != name
                if owner is not None and (is_through_root or segments[0] != "*"):
                    yield Import(module.path[0], owner, f"{module.file}:{line}", is_through_root)


def shortest_circle(start: str, edges: dict[tuple[str, str], Import]) -> list[Import] | None:
    paths: deque[list[Import]] = deque([edge] for edge in edges.values() if edge.importer == start)
    visited = set()
    while paths:
        path = paths.popleft()
        end = path[-1].imported
        if end == start:
            return path
        if end not in visited:
            visited.add(end)
            paths.extend([*path, edge] for edge in edges.values() if edge.importer == end)
    return None


def circle_problems(imports: list[Import]) -> Iterator[str]:
    """Describes the shortest circle through each module that is on one."""
    edges: dict[tuple[str, str], Import] = {}
    for edge in imports:
        if edge.importer != edge.imported:
            edges.setdefault((edge.importer, edge.imported), edge)

    reported = set()
    for start in sorted({edge.importer for edge in imports}):
        circle = shortest_circle(start, edges)
        if circle is None or frozenset(circle) in reported:
            continue
        reported.add(frozenset(circle))
        names = " -> ".join([start, *(edge.imported for edge in circle)])
        yield "\n    ".join([f"modules import each other in a circle: {names}", *map(str, circle)])


def layer_problems(layers: list[str], modules: list[Module], imports: list[Import]) -> Iterator[str]:
    # An inline module of the root only gathers exports, and so stands above all layers.
    for module in modules:
        if len(module.path) == 1 and not module.is_inline and module.path[0] not in layers:
            yield f"{module.file}: module `{module.path[0]}` is not a layer; move it into one, or add it to LAYERS"

    for edge in dict.fromkeys(imports):
        if edge.importer not in layers:
            continue
        if edge.imported not in layers[: layers.index(edge.importer) + 1]:
            yield f"{edge}, which is above it; move what it needs down, or put that behind a trait"
        elif edge.is_through_root:
            yield f"{edge} through the crate's root; import it from `crate::{edge.imported}`"


def crate_problems(folder: Path) -> Iterator[str]:
    manifest = tomllib.loads((folder / "Cargo.toml").read_text())
    name = manifest["package"]["name"]
    targets = [manifest.get("lib", {}), *manifest.get("bin", []), *manifest.get("test", [])]
    roots = {"src/lib.rs", "src/main.rs", *(target["path"] for target in targets if "path" in target)}

    for root in sorted(folder / root for root in roots):
        if not root.is_file():
            continue
        modules = list(read_modules(Module((), root, is_inline=False), tokenize(root.read_text()), root.parent))
        imports = list(imports_of(modules))
        problems = list(circle_problems(imports))
        if name in LAYERS:
            problems.extend(layer_problems(LAYERS[name], modules, imports))
        yield from (f"{name}: {problem}" for problem in problems)


def workspace_crates() -> list[Path]:
    """The crates of the workspace that the current folder is in."""
    for folder in [Path(), *(Path(*[".."] * depth) for depth in range(1, len(Path.cwd().parts)))]:
        file = folder / "Cargo.toml"
        manifest = tomllib.loads(file.read_text()) if file.is_file() else {}
        if "workspace" in manifest:
            members = [member for pattern in manifest["workspace"]["members"] for member in folder.glob(pattern)]
            return [folder, *members] if "package" in manifest else members
    sys.exit("the current folder is in no Cargo workspace; run this in one, or name the crates' folders")


def main() -> None:
    crates = [Path(argument) for argument in sys.argv[1:]] or workspace_crates()
    problems = [problem for crate in crates for problem in crate_problems(crate)]
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
