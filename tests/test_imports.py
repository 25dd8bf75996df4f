import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import grimp


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside a function and under TYPE_CHECKING count too. A CycleError names the modules."""
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
    graph = grimp.build_graph(*project["tool"]["importlinter"]["root_packages"], cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("infrastructure.errors") < order.index("data_collection.trigger_rule")
