import shutil

import pytest
from widget_fakes import SET_UP


@pytest.fixture(scope="session")
def running_lab(tmp_path_factory):
    if not shutil.which("chromium"):
        pytest.skip("The browser tests need `chromium` on PATH.")
    from lab_driver import open_lab

    with open_lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.run(SET_UP)
        yield lab


@pytest.fixture
def lab(running_lab):
    """JupyterLab with a fresh Parrot named `model` in its kernel."""
    running_lab.run("model = Parrot()")
    running_lab.script_errors.clear()
    yield running_lab
    running_lab.run("model.gate.set()")
    # anywidget loads our scripts from blobs, which tells their errors from JupyterLab's own.
    assert not [error for error in running_lab.script_errors if "blob:" in error]
