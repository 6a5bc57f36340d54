"""The choices made for other systems, with this one posing as each."""

import sys

import numpy as np
import pytest

from ctrlcic_lib.core.tensors import stored_array
from ctrlcic_lib.models.base import Captioner


@pytest.mark.parametrize(("system", "is_mapped"), [("linux", True), ("win32", False)])
def test_windows_holds_no_map_into_a_folder_that_may_be_replaced(monkeypatch, tmp_path, system, is_mapped):
    np.save(tmp_path / "a.npy", [1, 2])
    monkeypatch.setattr(sys, "platform", system)
    array = stored_array(tmp_path / "a.npy")
    assert (array.tolist(), isinstance(array, np.memmap)) == ([1, 2], is_mapped)


@pytest.mark.parametrize(("system", "is_shared"), [("linux", False), ("darwin", True)])
def test_models_on_a_mac_take_turns(monkeypatch, system, is_shared):
    class Blank(Captioner):
        def write(self, requests):
            return [[""] for _ in requests]

    monkeypatch.setattr(sys, "platform", system)
    assert (Blank().lock is Blank().lock) == is_shared
