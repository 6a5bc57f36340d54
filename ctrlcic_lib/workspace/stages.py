"""Which notebooks a run executes, and which of them it may skip."""

from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import nbformat

from ctrlcic_lib.core import registry
from ctrlcic_lib.core.cache import STAMP
from ctrlcic_lib.core.errors import InputError, did_you_mean
from ctrlcic_lib.core.fingerprint import fingerprint, is_ours
from ctrlcic_lib.core.storage import digest, read_versioned, write_versioned
from ctrlcic_lib.evaluation.metrics import DEFAULT_METRICS
from ctrlcic_lib.models.support import DEFAULT_SUPPORT_MODEL, support_model_name
from ctrlcic_lib.workspace import sources
from ctrlcic_lib.workspace.failures import open_failures
from ctrlcic_lib.workspace.notebook import assigned_names
from ctrlcic_lib.workspace.paths import locate, workspace_root
from ctrlcic_lib.workspace.run import RECORDS, REPORT_PARTS, Role, Run

NOTEBOOKS = "[0-9][0-9]_*.ipynb"
ON_REQUEST = ("benchmarks", "your_own_method")  # About the machine or the library, and not the run.
_CHANGE_NO_RESULT = {
    "run_dir",
    "stages",
    "plugins",
    "report_to",
    "gradient_accumulation",
    "gradient_checkpointing",
    "processes",
    "machines",
    "api_concurrency",
    "api_retries",
    "api_max_requests",
}
_READ_EARLY = {"methods"}  # Notebook 01 caches features only if a method needs them.
_RESULTS = ("metrics.json*", "predictions.*", "judge.json", "completion.json", "report/*", "annotations/*")


def packaged(folder: str, pattern: str) -> list[Path]:
    # importlib.resources refuses a namespace package that is installed in editable mode.
    return sorted(
        file for path in import_module(f"ctrlcic_{folder}").__path__ for file in Path(path).glob(pattern)
    )


def all_notebooks() -> list[Path]:
    """The workspace's own if it has any, else the packaged ones."""
    return sorted((workspace_root() / "notebooks").glob(NOTEBOOKS)) or packaged("notebooks", NOTEBOOKS)


def stage_notebooks(stages: list[str]) -> list[Path]:
    """No stages means all but those on request."""
    notebooks = {notebook.stem[3:]: notebook for notebook in all_notebooks()}
    for stage in stages:
        if stage not in notebooks:
            raise InputError(f"There is no stage {stage!r}. {did_you_mean(stage, notebooks)}")
    return [
        path for name, path in notebooks.items() if name in stages or (not stages and name not in ON_REQUEST)
    ]


def parameter_names(notebook: Path) -> list[str]:
    cells = [
        cell for cell in nbformat.read(notebook, 4).cells if "parameters" in cell.metadata.get("tags", [])
    ]
    if len(cells) != 1:
        raise InputError(f"{notebook} has {len(cells)} cells tagged 'parameters'. It needs exactly one.")
    return assigned_names(cells[0].source)


class Stage:
    def __init__(self, run: Run, notebook: Path) -> None:
        self.run, self.notebook = run, notebook
        self.record = run.folder / "stages" / f"{notebook.stem}.json"
        self.executed = run.folder / "notebooks" / notebook.name
        self.lesson = run.folder / "lessons" / f"{notebook.stem}.html"

    def is_finished(self) -> bool:
        """Whether it ran to its end with these inputs and no failure, and what the folder held then is still there."""
        if self.notebook.stem[3:] in ON_REQUEST or not all(
            file.exists() for file in (self.record, self.executed, self.lesson)
        ):
            return False
        saved = read_versioned(self.record)
        is_same = saved["inputs"] == self._inputs() and saved["outputs"].items() <= self._outputs().items()
        return is_same and not self.failures()

    def failures(self) -> list[str]:
        return open_failures(self.run) if self.notebook.stem[3:] == "evaluation" else []

    def begin(self) -> None:
        """What this stage and those after it have said may no longer hold."""
        own = self.notebook.stem
        for file in (*self.run.folder.glob(RECORDS), *self.run.folder.glob(REPORT_PARTS)):
            if file.stem == own or ("01" <= own < file.stem and file.stem[3:] not in ON_REQUEST):
                file.unlink()

    def finish(self) -> None:
        write_versioned(self.record, {"inputs": self._inputs(), "outputs": self._outputs()})

    def _inputs(self) -> str:
        params, own = self.run.params, set(parameter_names(self.notebook))
        declared = {path.name: set(parameter_names(path)) for path in all_notebooks()}
        # The quickstart's parameters reach no other notebook, and a later notebook's reach no earlier one.
        reaching = {
            name for file, names in declared.items() if "01" <= file <= self.notebook.name for name in names
        }
        ignored = set().union(*declared.values()) - reaching - own - _READ_EARLY | _CHANGE_NO_RESULT
        used = set(type(params).model_fields) - ignored if "run_dir" in own else own
        values = params.deciding(
            *(name for name in type(params).model_fields if name in used - {"test_seed"})
        )
        # Where the two seeds agree, the key is the one that a run had before there were two.
        if "test_seed" in used and self.run.test_seed != params.seed:
            values["test_seed"] = self.run.test_seed
        # It decides the scores, as `clip_model` does. Like a parameter, it counts once it is set.
        if "clip_model" in used and support_model_name() != DEFAULT_SUPPORT_MODEL:
            values["support_model"] = support_model_name()
        return digest([version("ctrlcic"), self.notebook.read_bytes(), values, *self._contents(values)])

    def _contents(self, values: dict[str, Any]) -> list[Any]:
        """What the parameters point to: a path can stay the same while its file changes."""
        run, contents = self.run, list[Any]()
        roles: dict[str, Role] = {
            "corpus": "train",
            "second_corpus": "second",
            "test_corpus": "test",
            "completer_corpus": "completer_train",
            "annotation_corpus": "annotation",
        }
        for name, role in roles.items():
            if values.get(name) and not (name == "corpus" and sources.is_downloaded(run.params)):
                contents.append(run.corpus(role).fingerprint)
        paths = [
            locate(values[name])
            for name in ("image", "model", "precomputed_features", "written_captions")
            if values.get(name)
        ]
        paths += [locate(name) for name in values.get("pretrained", [])]
        named = {
            values.get("scorer"),
            *(name for key in ("methods", "pretrained", "metrics") for name in values.get(key, [])),
        }
        own = (entry for entry in registry.entries(*registry.KINDS) if not is_ours(entry.value))
        contents += [
            fingerprint(entry.value) for entry in own if entry.name in named or entry.name in DEFAULT_METRICS
        ]
        paths += [sources.log_path(run.params)] if "annotations" in values else []
        files = [
            file
            for path in paths
            for file in (sorted(path.iterdir()) if path.is_dir() else [path])
            if file.is_file()
        ]
        return contents + [[file.name, file.stat().st_size, file.stat().st_mtime_ns] for file in files]

    def _outputs(self) -> dict[str, str]:
        folder = self.run.folder
        stamps = {
            file: file.read_text()
            for pattern in (f"*/{STAMP}", f"*/*/{STAMP}")
            for file in folder.glob(pattern)
        }
        results = {file: "" for pattern in _RESULTS for file in folder.glob(pattern)}
        # A model that was cut off keeps its stamp.
        sizes = {file: str(file.stat().st_size) for file in folder.glob("models/*/*.*")}
        outputs = sizes | stamps | results
        return {file.relative_to(folder).as_posix(): value for file, value in outputs.items()}
