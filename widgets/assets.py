"""The widgets' scripts and style sheets."""

import re
from importlib.resources import files

_LOCAL_IMPORT = re.compile(r'^import \{[^}]*\} from "\./\w+\.js";\n', re.MULTILINE)
_ENTRY_POINT = re.compile(r"^export default .*;\n", re.MULTILINE)


def script(*modules: str) -> str:
    """Modules joined into one: anywidget loads a script from a blob, where relative imports cannot work."""
    *parts, entry = (_LOCAL_IMPORT.sub("", _read(f"{module}.js")) for module in ("shared", *modules))
    return "\n".join([*(_ENTRY_POINT.sub("", part) for part in parts), entry])


def style_sheet(*names: str) -> str:
    return "".join(_read(f"{name}.css") for name in ("shared", *names))


def _read(name: str) -> str:
    return files("ctrlcic_widgets").joinpath(name).read_text(encoding="utf-8")
