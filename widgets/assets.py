"""The widgets' scripts and style sheets."""

import re
from collections.abc import Iterator
from importlib.resources import files

_LOCAL_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+)\.js";\n', re.MULTILINE)
_ENTRY_POINT = re.compile(r"^export default .*;\n", re.MULTILINE)


def script(*modules: str) -> str:
    """Modules and their imports as one: anywidget loads a script from a blob, where relative imports cannot work."""
    names = dict.fromkeys(name for module in modules for name in _imports_first(module))
    *parts, entry = (_LOCAL_IMPORT.sub("", _read(f"{name}.js")) for name in names)
    return "\n".join([*(_ENTRY_POINT.sub("", part) for part in parts), entry])


def style_sheet(*names: str) -> str:
    return "".join(_read(f"{name}.css") for name in ("shared", *names))


def _imports_first(module: str) -> Iterator[str]:
    for imported in _LOCAL_IMPORT.findall(_read(f"{module}.js")):
        yield from _imports_first(imported)
    yield module


def _read(name: str) -> str:
    return files("ctrlcic_widgets").joinpath(name).read_text(encoding="utf-8")
