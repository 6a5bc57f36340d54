"""Names of pictures that another machine wrote."""

import os
import shutil
import unicodedata
from pathlib import Path

import pytest

from ctrlcic_lib import Example, read_corpus
from ctrlcic_lib.study.store import StudyLog

pytestmark = pytest.mark.filterwarnings("ignore:Skipped")


@pytest.fixture
def found(write, png, tmp_path):
    """found(files, names) gives the file of each name, or None for one that is refused."""

    def find(files, names):
        for name in files:
            write(name, png())
        records = [{"id": n, "image": name} for n, name in enumerate(names)]
        corpus = read_corpus(write("c.jsonl", [*records, {"captions": ["x"]}]))
        paths = {e.id: Path(os.path.relpath(e.image, tmp_path)).as_posix() for e in corpus if e.image}
        assert len(paths) + len(corpus.skipped) == len(names)
        return [paths.get(str(n)) for n in range(len(names))]

    return find


@pytest.mark.parametrize("root", ["D:\\set\\", "/absent/set/", "\\\\nas\\set\\", "file:///D:/set/"])
def test_the_longest_tail_wins(found, root):
    files = ["owls/1.jpg", "bats/1.jpg", "bats/2.jpg", "1.jpg"]
    assert found(files, [root + name.replace("/", "\\") for name in files]) == files


@pytest.mark.parametrize(
    ("files", "names", "expected"),
    [
        (["1.jpg", "2.jpg"], ["owls/1.jpg", "owls/2.jpg", "bats/1.jpg"], [None, "2.jpg", None]),
        (["1.jpg"], ["bats/1.jpg", "1.jpg"], [None, "1.jpg"]),
        (["1.jpg"], ["bats/1.jpg", "BATS/1.jpg"], ["1.jpg", "1.jpg"]),
        (["1.jpg", "bats/2.jpg"], ["bats/1.jpg"], [None]),
        (["1.jpg", "images/1.jpg"], ["1.jpg"], [None]),
    ],
)
def test_a_tie_is_refused(found, files, names, expected):
    assert found(files, ["D:/set/" + name for name in names]) == expected


def test_case_and_composition_do_not_hide_a_picture(found, tmp_path):
    files = [unicodedata.normalize("NFD", "Été/résumé.jpg"), "DSC_7.JPG", "DSC_7.JPG"]
    for path, name in zip(found(files, ["été/résumé.jpg", "DSC_7.jpg", "dsc_7"]), files, strict=True):
        assert (tmp_path / path).samefile(tmp_path / name)


def test_what_named_the_sample_in_scikit_image_still_has_its_pictures(write, tmp_path):
    sample, old = read_corpus("sample"), "venv/site-packages/skimage/data/astronaut.png"
    assert sample.fingerprint == "43c66d303fd26fddf05e2d82302cfeaf4b3d75dc6c4f8466b77a264ba43ea789"
    assert read_corpus(write("c.jsonl", [{"image": old}]))[0].image == sample[0].image
    log = StudyLog(tmp_path / "log.sqlite")
    (tmp_path / old).parent.mkdir(parents=True)
    shutil.copy(sample[0].image, tmp_path / old)
    log.begin("someone", Example(tmp_path / old, id="1"), None)
    shutil.rmtree(tmp_path / "venv")
    assert log.example("1").image == sample[0].image
