#!/usr/bin/env python3
"""No modules of a runtime crate import each other in a circle, beyond a parent and its children."""

import re
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]


def leaves(tree: str) -> list[Module]:
    """The paths of a `use`: `a::{b, c::d}` gives (a, b) and (a, c, d)."""
    paths: list[Module] = []
    prefixes: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\w+|[{},]", re.sub(r"\bas \w+", "", tree) + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token not in "},":
            path += (token,)
            continue
        elif path:
            paths.append(prefixes[-1] + path)
        if token == "}":
            prefixes.pop()
        path = ()
    return paths


def imports_of(source: Path) -> dict[Module, list[Module]]:
    """What each module imports from its own crate, as paths from the crate's root."""
    imports: dict[Module, list[Module]] = {}
    for file in source.rglob("*.rs"):
        parts = file.relative_to(source).with_suffix("").parts
        module = parts[:-1] if parts[-1] in ("lib", "main", "mod") else parts
        if "tests" in module or "samples" in module:
            continue
        text = re.split(r"#\[cfg\(test\)\]\nmod \w+ \{", file.read_text())[0]
        trees = re.findall(r"^(?:pub\S* )?use ([^;]+);", text, re.MULTILINE)
        imports[module] = []
        for path in (path for tree in trees for path in leaves(tree)):
            ups = path.count("super")
            start = () if path[0] == "crate" else module[: len(module) - ups]
            rest = (each for each in path if each not in ("crate", "super", "self"))
            imports[module].append((*start, *rest))
    return imports


def home(path: Module, imports: dict[Module, list[Module]]) -> Module:
    """The module that defines what the path names, through any re-export."""
    module = max((each for each in imports if path[: len(each)] == each), key=len)
    name = path[len(module) : len(module) + 1]
    passed_on = [each for each in imports[module] if name == each[-1:] and each != path]
    is_local = passed_on and any(
        each and passed_on[0][: len(each)] == each for each in imports
    )
    return home(passed_on[0], imports) if is_local else module


def circle_in(source: Path) -> list[Module]:
    imports = imports_of(source)
    graph: TopologicalSorter[Module] = TopologicalSorter()
    for module, paths in imports.items():
        for other in (home(path, imports) for path in paths):
            # An import counts between the two siblings that its ends stand under.
            pairs = enumerate(zip(module, other, strict=False))
            fork = next((at for at, (one, two) in pairs if one != two), None)
            if fork is not None:
                graph.add(module[: fork + 1], other[: fork + 1])
    try:
        graph.prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def main() -> int:
    circles = {source: circle_in(source) for source in Path("runtime").glob("*/src")}
    for source, circle in circles.items():
        if circle:
            print(f"{source}: {' <- '.join('::'.join(each) for each in circle)}")
    return 1 if any(circles.values()) or not circles else 0


if __name__ == "__main__":
    sys.exit(main())
