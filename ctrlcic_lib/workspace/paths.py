"""Where the paths in parameters point."""

from pathlib import Path


def workspace_root() -> Path:
    """Where relative paths start. JupyterLab starts a kernel in notebooks/, papermill where it is called."""
    here = Path.cwd()
    return here.parent if here.name == "notebooks" else here


def locate(path: str) -> Path:
    return workspace_root() / Path(path).expanduser()


def locate_model(name: str) -> str:
    """A folder's absolute path, or else `name` as it is."""
    return str(locate(name)) if "/" in name and locate(name).is_dir() else name
