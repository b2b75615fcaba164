"""Every file under a folder, with the places that were left out."""

import os
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

# The system keeps its own files there, and lets no user in.
_SYSTEM_FOLDERS = ("lost+found", "System Volume Information", "$RECYCLE.BIN")


@dataclass
class Tree:
    """`files` has all that is no folder, dangling links included. `skipped` gives each folder's reason."""

    files: list[Path] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)
    unreadable: dict[Path, OSError] = field(default_factory=dict)


def walk(root: Path) -> Tree:
    """Links are followed, but each folder is entered once, so a loop ends."""
    tree, entered = Tree(), dict[Path, Path]()
    above = set(root.resolve().parents)
    # Links wait, so that a folder goes by its own name where it has one.
    folders, links = deque([root]), deque[Path]()
    while folders or links:
        folder = (folders or links).popleft()
        target = folder.resolve()
        if target in entered:
            tree.skipped[folder] = f"it is the same folder as {entered[target]}"
        elif target in above:
            tree.skipped[folder] = f"it links to a folder that holds {root}"
        else:
            entered[target] = folder
            for inner in _enter(folder, tree):
                (links if os.path.islink(inner) else folders).append(inner)
    return tree


def _enter(folder: Path, tree: Tree) -> list[Path]:
    """Add the folder's files to the tree, and return the folders to enter next."""
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        tree.unreadable[folder] = error
        return []
    inner = []
    for name in names:
        path = folder / name
        if not os.path.isdir(path):
            tree.files.append(path)
        elif name.startswith(".") or name in _SYSTEM_FOLDERS:
            tree.skipped[path] = "it is a hidden folder"
        else:
            inner.append(path)
    return inner
