"""What numba does not check of the kernels."""

import ast
from pathlib import Path


def decorated(tree, name):
    functions = (node for node in tree.body if isinstance(node, ast.FunctionDef))
    return [function for function in functions if name in map(ast.unparse, function.decorator_list)]


def test_no_lean_kernel_calls_one_that_returns_an_array_which_it_would_never_free():
    sources = (path.read_text() for path in Path(__file__).parents[1].glob("cairn_*/cairn_*/**/*.py"))
    trees = [ast.parse(source) for source in sources if "kernel\ndef " in source]
    makers = {
        tree: {f.name for f in decorated(tree, "kernel") if "ndarray" in ast.unparse(f.returns)}
        for tree in trees
    }
    public = {name for names in makers.values() for name in names if not name.startswith("_")}
    lean = [(tree, function) for tree in trees for function in decorated(tree, "lean_kernel")]
    assert lean
    for tree, function in lean:
        called = {ast.unparse(node.func) for node in ast.walk(function) if isinstance(node, ast.Call)}
        assert not called & (public | makers[tree]), function.name
