"""The `ctrlcic` command."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.workspace.config import Params, check_params


class _TextLoader(yaml.SafeLoader):
    """Leaves every scalar as text for `Params` to type: YAML alone reads 010 as 8 and a title `No` as False."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        if twice := [name for name in names if names.count(name) > 1]:
            raise yaml.YAMLError(f"{twice[0]} is set twice")
        return super().construct_mapping(node, deep)


for _kind in ("int", "float", "bool", "timestamp"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_kind}", yaml.SafeLoader.construct_yaml_str)


def load_params(path: Path, overrides: Sequence[Sequence[str]] = (), out: Path | None = None) -> Params:
    try:
        values = yaml.load(path.read_bytes(), _TextLoader) or {}
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. `ctrlcic init .` copies the profiles here."
        ) from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML in UTF-8 or UTF-16: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold lines of `name: value`, as params/quick.yaml does.")
    values = {"run_dir": f"runs/{path.stem}"} | values | {name: value for name, value in overrides}
    return check_params(values | ({"run_dir": str(out.absolute())} if out else {}))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("ctrlcic", description="Controllable and interactive image captioning.")
    commands = parser.add_subparsers(dest="command", required=True)
    init = commands.add_parser("init", help="copy notebooks/ and params/ out of the installed package")
    init.add_argument("dir", type=Path)
    run = commands.add_parser("run", help="run the notebooks in order, through papermill")
    run.add_argument("params", type=Path, help="a YAML file, such as params/quick.yaml")
    run.add_argument("--out", type=Path, metavar="DIR", help="the run folder (default: runs/<params name>)")
    run.add_argument(
        "-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="set a parameter"
    )
    run.add_argument(
        "--stages", nargs="+", metavar="STAGE", help="run only these, such as training evaluation"
    )
    run.add_argument("--kernel", metavar="NAME", help="the Jupyter kernel to run on (default: this Python)")
    run.add_argument("--force", action="store_true", help="run finished stages again")
    run.add_argument(
        "--sweep",
        nargs="+",
        action="append",
        metavar=("NAME", "VALUE"),
        help="one run for each value, and a comparison; repeat it for a grid",
    )
    return parser


def _run(options: argparse.Namespace) -> Path:
    from ctrlcic_lib.workspace.driver import run_stages
    from ctrlcic_lib.workspace.sweep import run_sweep

    stages = [("stages", ",".join(options.stages))] if options.stages else []
    params = load_params(options.params, [*options.p, *stages], options.out)
    execute = partial(run_stages, kernel=options.kernel, force=options.force)
    if options.sweep:
        return run_sweep(params, options.sweep, execute)
    report = execute(params).folder / "report.html"
    return report if report.exists() else report.parent


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    from ctrlcic_lib.workspace.driver import StageFailed, init_workspace

    try:
        if options.command == "init":
            init_workspace(options.dir)
            print(f"Next: cd {options.dir} && ctrlcic run params/quick.yaml")
        else:
            print(f"Done. See {_run(options)}")
    except (InputError, StageFailed, OSError) as error:
        print(f"ctrlcic: {error}", file=sys.stderr)
        return 1
    return 0
