#!/usr/bin/env python3
"""Check the tree against the rules of docs/internals/architecture.md. Run it from the root."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

MOST_FILES = 25
SOURCE, PUBLIC = Path("src"), Path("include/lakemount")
SUFFIXES = (".c", ".cc", ".h", ".py")


def sources(*roots: Path) -> list[Path]:
    return sorted(path for root in roots for path in root.rglob("*") if path.suffix in SUFFIXES)


def folder_order() -> list[str]:
    """The folders in the page's table, so that the page can't differ from what is checked."""
    page = Path("docs/internals/architecture.md").read_text()
    return re.findall(r"^\| `([a-z0-9/]+)/` \|", page.partition("\n## Folders")[2], re.M)


def folder_of(path: Path) -> str:
    return str(path.parent.relative_to(PUBLIC if path.is_relative_to(PUBLIC) else SOURCE))


def module_of(path: Path) -> str:
    return folder_of(path).partition("/")[0]


def includes(path: Path) -> list[Path]:
    names = re.findall(r'^\s*#\s*include\s*"(.*)"', path.read_text(), re.M)
    return [(PUBLIC.parent if name.startswith("lakemount/") else SOURCE) / name for name in names]


def order_faults(files: list[Path]) -> Iterator[str]:
    rank = {folder: index for index, folder in enumerate(folder_order())}
    present = {folder_of(path) for path in files}
    for folder in sorted(present ^ rank.keys()):
        yield f"{folder}/ must be both in src/ and in the table of architecture.md"
    for path in files:
        for header in includes(path):
            if ".." in header.parts or not header.exists():
                yield f"{path}: name {header.name} by its path below src/ or include/"
            elif rank.get(folder_of(header), 0) > rank.get(folder_of(path), len(rank)):
                yield f"{path} includes {header}, whose folder comes later"
            elif header.is_relative_to(SOURCE) and (
                path.is_relative_to(PUBLIC) or module_of(path) != module_of(header)
            ):
                yield f"{path} includes {header}, which is private"


def needless_public_headers(files: list[Path]) -> Iterator[str]:
    pending = [h for path in files for h in includes(path) if module_of(h) != module_of(path)]
    used = set()
    while pending:
        header = pending.pop()
        if header not in used and header.exists():
            used.add(header)
            pending += includes(header)
    for header in sorted(set(sources(PUBLIC)) - used):
        yield f"only {module_of(header)}/ uses {header}; move it beside its sources"


def repeated_tags(files: list[Path]) -> Iterator[str]:
    definition = re.compile(r"\b(?:struct|enum|union) (lm_\w+) \{")
    tags = Counter(tag for path in files for tag in definition.findall(path.read_text()))
    return (f"the tag {tag} is defined {count} times" for tag, count in tags.items() if count > 1)


def crowded_folders() -> Iterator[str]:
    counts = Counter(path.parent for path in sources(SOURCE, PUBLIC, Path("tests")))
    return (f"{d}/ has {n} source files; split it" for d, n in counts.items() if n > MOST_FILES)


def main() -> int:
    files = sources(SOURCE, PUBLIC)
    faults = [
        *order_faults(files),
        *needless_public_headers(files),
        *repeated_tags(files),
        *crowded_folders(),
    ]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
