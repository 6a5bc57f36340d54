"""The set-up cell of every notebook: read its parameters, check them, open the run."""

import ast
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ctrlcic_lib.core.errors import InputError, did_you_mean
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import Span
from ctrlcic_lib.data.corpus import read_corpus
from ctrlcic_lib.highlights.picker import pick_highlights
from ctrlcic_lib.workspace.config import Params, check_params
from ctrlcic_lib.workspace.paths import locate
from ctrlcic_lib.workspace.run import OWNER_VARIABLE, RECORDS, Run

OWN_HEADING = "# Parameters."
INJECTED_HEADING = "# Parameters\n"  # How papermill opens the cell that it adds.


def assigned_names(source: str) -> list[str]:
    with suppress(SyntaxError):
        nodes = ast.walk(ast.parse(source))
        return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    return []


def read_parameters(namespace: Mapping[str, Any], inherit: bool = True) -> Params:
    """Check what the parameters cell and papermill set. With `inherit`, the rest comes from the run folder.

    papermill only warns of a name that it does not know, so the names are read from the cells that ran.
    """
    cells = list(namespace.get("In", []))
    parameters_cell = max(
        (index for index, cell in enumerate(cells) if cell.startswith(OWN_HEADING)), default=None
    )
    if parameters_cell is None:
        raise InputError(f"Run the parameters cell first. Its first line must start with {OWN_HEADING!r}.")
    sources = [
        cells[parameters_cell],
        *(cell for cell in cells[parameters_cell + 1 :] if cell.startswith(INJECTED_HEADING)),
    ]
    values = {
        name: namespace[name] for source in sources for name in assigned_names(source) if name in namespace
    }
    run = Run(check_params({name: values[name] for name in ("run_dir",) if name in values}))
    earlier = run.manifest.get("parameters", {}) if inherit else {}
    if "plugins" not in values:
        for plugin in earlier.get("plugins", []):
            if locate(plugin).resolve().is_relative_to(run.folder.resolve()):  # It may be a stranger's.
                raise InputError(
                    f"{run.folder} names the plugin {plugin}, which lies inside it. "
                    "To run that, set plugins yourself."
                )
    return check_params(earlier | values)


def start(namespace: Mapping[str, Any]) -> Run:
    run = Run(read_parameters(namespace))
    earlier = run.manifest.get("parameters", {})
    run.record_start()
    manifest = run.manifest
    print(f"{run.params.run_dir} on {run.device}, seed {run.params.seed}")
    print(", ".join(f"{name} {number}" for name, number in manifest["packages"].items()))
    for name, value in manifest["parameters"].items():
        if earlier.get(name, value) != value:
            print(f"{name} was {earlier[name]!r} in this run and is now {value!r}")
    if OWNER_VARIABLE not in os.environ:
        # Run by hand, a notebook may change any result, and `ctrlcic run` could not tell.
        for record in run.folder.glob(RECORDS):
            record.unlink()
    return run


def chosen_highlights(params: Params, example: Example) -> list[Span]:
    """The user's highlights if given, else two of the example's own or of the picker's."""
    singles = [spans[0] for spans in example.highlight_sets if len(spans) == 1]
    return example.locate(params.highlights) or singles[:2] or pick_highlights(example, 2)


def chosen_example(params: Params, examples: Any = None) -> Example:
    """The user's own image and text if given, else the example with `example_id`, else the first."""
    if params.image or params.text:
        image = locate(params.image) if params.image else None
        return Example(image=image, section_text=params.text or "", page_title=params.title)
    examples = read_corpus("sample") if examples is None else examples
    if params.example_id is None:
        return examples[0]
    for example in examples:
        if example.id == params.example_id:
            return example
    nearest = did_you_mean(params.example_id, (example.id for example in examples))
    raise InputError(f"No example here has the id {params.example_id!r}. {nearest}")
