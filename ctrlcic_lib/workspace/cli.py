"""The `ctrlcic` command."""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.outputs import output_file
from ctrlcic_lib.evaluation.metrics import DEFAULT_METRICS
from ctrlcic_lib.workspace.config import Params, check_params
from ctrlcic_lib.workspace.plugins import load_plugins
from ctrlcic_lib.workspace.run import Run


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
        with path.open("rb") as file:  # Given bytes, an error would quote part of a line, password and all.
            values = yaml.load(file, _TextLoader) or {}
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. `ctrlcic init .` copies the profiles here."
        ) from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML in UTF-8 or UTF-16: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold lines of `name: value`, as params/quick.yaml does.")
    values = {"run_dir": f"runs/{path.stem}"} | values | {name: value for name, value in overrides}
    params = check_params(values := values | ({"run_dir": str(out.absolute())} if out else {}))
    # A run keeps the encoder that was the default when it began.
    stored = Run(params).manifest.get("parameters", {})
    return check_params({"image_encoder": stored.get("image_encoder", params.image_encoder)} | values)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("ctrlcic", description="Controllable and interactive image captioning.")
    commands = parser.add_subparsers(dest="command", required=True)
    init = commands.add_parser("init", help="copy notebooks/, params/ and docs/ out of the installed package")
    init.add_argument("dir", type=Path)
    run = commands.add_parser("run", help="run the notebooks in order, through papermill")
    run.add_argument("params", type=Path, help="a YAML file, such as params/quick.yaml")
    run.add_argument("--out", type=Path, metavar="DIR", help="the run folder (default: runs/<params name>)")
    download = commands.add_parser(
        "download", help="fetch every model that the lessons load, for use offline"
    )
    download.add_argument("params", type=Path, help="the YAML file that will be run")
    for command in (run, download):
        command.add_argument(
            "-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="set a parameter"
        )
    run.add_argument(
        "--stages", nargs="+", metavar="STAGE", help="run only these, such as training evaluation"
    )
    run.add_argument("--kernel", metavar="NAME", help="the Jupyter kernel to run on (default: this Python)")
    run.add_argument("--force", action="store_true", help="compute finished stages afresh")
    run.add_argument(
        "--sweep",
        nargs="+",
        action="append",
        metavar=("NAME", "VALUE"),
        help="one run for each value, and a comparison; repeat it for a grid",
    )
    caption = commands.add_parser("caption", help="caption every picture of a corpus, folder or page")
    caption.add_argument(
        "source", help="anything that read_corpus reads; columns highlights and subject are used"
    )
    caption.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="for captions.csv and index.html"
    )
    caption.add_argument("--model", default="ready", metavar="NAME", help="a model's name or folder")
    caption.add_argument("--max-words", type=int, metavar="N")
    caption.add_argument("--device", default="auto")
    score = commands.add_parser("score", help="score files of captions")
    score.add_argument(
        "captions",
        type=Path,
        nargs="+",
        help="a table with the columns id, caption and, optionally, highlights",
    )
    score.add_argument("--corpus", required=True, help="the corpus that the ids are of")
    score.add_argument("--metrics", nargs="+", default=DEFAULT_METRICS, metavar="NAME")
    score.add_argument(
        "--plugins", type=Path, nargs="+", default=[], metavar="FILE", help="files that register metrics"
    )
    score.add_argument(
        "--out", type=Path, metavar="FILE", help="write each caption's values to this CSV file"
    )
    score.add_argument("--latex", action="store_true", help="print the table as LaTeX")
    compare = commands.add_parser("compare", help="compare two run folders by a paired test")
    compare.add_argument("runs", type=Path, nargs=2, metavar="RUN")
    compare.add_argument(
        "--systems", nargs=2, metavar="NAME", help="one of each run (default: each that both hold)"
    )
    compare.add_argument(
        "--setting", choices=["plain", "one", "two"], default="one", help="how many highlights"
    )
    return parser


def _download(options: argparse.Namespace) -> None:
    from ctrlcic_lib.workspace.prefetch import download_models

    download_models(load_params(options.params, options.p))


def _caption(options: argparse.Namespace) -> None:
    from ctrlcic_lib.workspace.batch import caption_all

    rows, skipped = caption_all(options.source, options.out, options.model, options.max_words, options.device)
    for record in skipped:
        print(f"Skipped {record['where']}: {record['reason']}", file=sys.stderr)
    for warning, count in Counter(row["warning"] for row in rows if row.get("warning")).items():
        print(f"Warning, for {count} of the captions: {warning}", file=sys.stderr)
    print(f"Wrote {len(rows)} captions to {options.out / 'captions.csv'}. See {options.out / 'index.html'}")


def _score(options: argparse.Namespace) -> None:
    from ctrlcic_lib.data.export import draft_csv
    from ctrlcic_lib.workspace.comparison import score_files

    if options.out and options.out.resolve() in [
        Path(path).resolve() for path in (*options.captions, options.corpus)
    ]:
        raise InputError(f"--out is {options.out}, which is being scored. Give a new file.")
    load_plugins(path.absolute() for path in options.plugins)
    results = score_files(options.captions, options.corpus, options.metrics)
    if options.latex:
        print(results.to_latex())
    else:
        first, *others = results.table.index
        print(f"{results.rows['id'].nunique()} examples\n{results}")
        for other in others:
            _print_comparison(f"{first}, less {other}", results.compare(first, other))
    if options.out:
        with output_file(options.out, "score", "refuse") as draft:
            draft_csv(draft, results.rows.astype(object).where(results.rows.notna(), None).to_dict("records"))


def _compare(options: argparse.Namespace) -> None:
    from ctrlcic_lib.workspace.comparison import compare_runs

    for title, frame in compare_runs(
        options.runs[0], options.runs[1], options.setting, options.systems
    ).items():
        _print_comparison(title, frame)


def _print_comparison(title: str, frame: Any) -> None:
    print(f"\n{title}\n{frame.round(2).assign(p=frame['p'].round(4)).to_string()}")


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
    from ctrlcic_lib.workspace.driver import StageFailed
    from ctrlcic_lib.workspace.scaffold import init_workspace

    try:
        if options.command == "init":
            init_workspace(options.dir)
            print(f"Next: cd {options.dir} && ctrlcic run params/quick.yaml")
        elif options.command == "run":
            print(f"Done. See {_run(options)}")
        else:
            others = {"download": _download, "caption": _caption, "score": _score, "compare": _compare}
            others[options.command](options)
    except (InputError, StageFailed, OSError) as error:
        print(f"ctrlcic: {error}", file=sys.stderr)
        return 1
    return 0
