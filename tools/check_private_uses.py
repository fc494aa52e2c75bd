"""Fail if the source reaches into PyTorch, JAX or CuPy anywhere but in samebits._frameworks.

An underscore name passes only if it is an ATen operator's, the standard library's or our own.
import-linter keeps the means of patching inside that package as well.
"""

import ast
import re
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src" / "samebits"
FRAMEWORKS = {"torch", "jax", "jaxlib", "cupy", "cupyx", "triton"}
PRIVATE_PATH = re.compile(rf"(?<![\w.])({'|'.join(FRAMEWORKS)})(\.\w+)*\._[a-zA-Z]\w*")
OF_NAMED_TUPLES = {"_asdict", "_fields", "_make", "_replace"}
OPEN = re.compile(r"(sys|os|(torch\.ops\.)?aten)\.\w+|torch\._foreach_\w+")
# It reaches into multiprocessing and joblib, which compute nothing.
OTHER_PRIVATES = {"_modes/processes.py"}


def is_private(name):
    return bool(re.fullmatch(r"_[a-zA-Z]\w*", name))


def defined_in(tree):
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
                yield name
            case ast.Attribute(ast.Name("self" | "cls"), name, ast.Store()):
                yield name


def names_of_their_objects():
    """We may have such a name too, as `_values`, so it passes only on `self`."""
    import jax
    import torch

    objects = torch.Tensor, torch.nn.Module(), torch.ops.aten.add.Tensor, jax.numpy.ones(1)
    return {name for x in objects for name in dir(x)}


def imported_paths(node):
    prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
    for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
        yield (alias.asname or alias.name).partition(".")[0], prefix + alias.name


def attribute_in(node):
    """Its owner's text, its name, and whether it is written."""
    match node:
        case ast.Attribute(owner, name, context):
            return ast.unparse(owner), name, not isinstance(context, ast.Load)
        case ast.Call(ast.Name("getattr" | "hasattr" | "setattr" | "delattr" as f), [owner, x, *_]):
            return ast.unparse(owner), str(getattr(x, "value", "")), f in ("setattr", "delattr")
    return None


def violations(tree, ours, theirs, *, strict=True):
    paths = [pair for node in ast.walk(tree) for pair in imported_paths(node)]
    roots = FRAMEWORKS | {name for name, path in paths if path.partition(".")[0] in FRAMEWORKS}
    for node in ast.walk(tree):
        texts = [path for _, path in imported_paths(node)]
        for text in [node.value] if isinstance(node, ast.Constant) else texts:
            if (found := PRIVATE_PATH.search(str(text))) and ".ops.aten." not in found[0]:
                yield node.lineno, f"names {found[0]}"
        if not (attribute := attribute_in(node)):
            continue
        owner, name, is_written = attribute
        in_framework = owner.partition(".")[0] in roots
        if is_written and in_framework:
            yield node.lineno, f"patches {owner}.{name}"
        elif is_private(name) and not (
            OPEN.fullmatch(f"{owner}.{name}") or name in OF_NAMED_TUPLES
        ):
            is_foreign = name in theirs and owner not in ("self", "cls")
            if in_framework or is_foreign or (strict and name not in ours):
                yield node.lineno, f"uses {owner}.{name}"


def main(source=SOURCE):
    files = {path.relative_to(source).as_posix(): path for path in sorted(source.rglob("*.py"))}
    trees = {
        name: ast.parse(path.read_text("utf-8"))
        for name, path in files.items()
        if not name.startswith("_frameworks/")
    }
    ours = {name for tree in trees.values() for name in defined_in(tree)}
    theirs = names_of_their_objects()
    lines = [
        f"{files[name]}:{line}: {what}"
        for name, tree in trees.items()
        for line, what in sorted(violations(tree, ours, theirs, strict=name not in OTHER_PRIVATES))
    ]
    return "\n".join([*lines, "Move that into samebits._frameworks."]) if lines else None


if __name__ == "__main__":
    sys.exit(main())
