"""COCO, Karpathy, Flickr8k, COCO-CN, bigfile, WIT and folders of images."""

import gzip

import numpy as np
import pytest

from ctrlcic_lib import InputError, read_corpus
from ctrlcic_lib.data.bigfile import BigFile

pytestmark = pytest.mark.filterwarnings("ignore:Skipped", "ignore:No images lie", "ignore:The text beside")


def test_coco_captions_find_their_images_in_the_official_layout(write, png):
    image = write("val2017/0009.png", png())
    annotations = [{"image_id": 9, "caption": "One\n"}, {"image_id": 5, "caption": "Lost"}, {"id": 1}]
    document = {
        "images": [{"id": 9, "file_name": "0009.png", "coco_url": "http://example.org/0009.png"}],
        "annotations": [*annotations, {"image_id": 9, "caption": "Two"}],
    }
    corpus = read_corpus(write("annotations/captions_val2017.json", document))
    [example] = corpus
    assert (example.id, example.split, example.image, example.captions) == (
        "0009",
        "val",
        str(image),
        ["One", "Two"],
    )
    assert example.extra == {"cocoid": 9, "image_url": "http://example.org/0009.png"}
    assert sorted(skipped.line for skipped in corpus.skipped) == [2, 3]


def test_coco_instances_are_not_taken_for_captions(write):
    with pytest.raises(InputError, match="captions_"):
        read_corpus(write("instances.json", {"images": [], "annotations": [{"image_id": 1, "bbox": []}]}))


def test_karpathy_splits_read_with_images_or_without(write, png, tmp_path):
    sentences = [{"raw": "A dog. ", "tokens": ["a", "dog"], "sentid": 0}]
    record = {"filepath": "val2014", "filename": "x.png", "split": "restval", "sentences": sentences}
    path, image = write("dataset_coco.json", {"images": [record]}), write("coco/val2014/x.png", png())
    with pytest.warns(UserWarning, match="text alone"):
        [example] = read_corpus(path)
    assert (example.id, example.split, example.image, example.captions) == ("x", "train", None, ["A dog."])
    assert read_corpus(path, images=tmp_path / "coco")[0].image == str(image)


def test_flickr8k_takes_its_splits_from_the_lists_beside_it(write, png):
    for name in "abc":
        write(f"Flicker8k_Dataset/{name}.jpg", png())
    write("text/Flickr_8k.devImages.txt", "a.jpg\n")
    write("text/Flickr_8k.testImages.txt", "b.jpg")
    lines = "a.jpg#0\tOne .\nb.jpg#0\tTwo #2 .\nno key\na.jpg#1\tThree .\nc.jpg#0\tFour .\n"
    corpus = read_corpus(write("text/Flickr8k.token.txt", lines))
    assert [(e.id, e.split, e.captions) for e in corpus] == [
        ("a", "val", ["One .", "Three ."]),
        ("b", "test", ["Two #2 ."]),
        ("c", "train", ["Four ."]),
    ]
    assert all(example.image for example in corpus) and [s.line for s in corpus.skipped] == [3]


def test_keyed_captions_read_as_a_spreadsheet_saves_them(write):
    lines = ['a#0\t"One, ""two"""', '"a#1"\t"Three"\t', 'a#2\t"Stop" sign', "a#3\tFour\tchecked"]
    corpus = read_corpus(write("c.txt", "\r\n".join(lines)))
    assert corpus[0].captions == ['One, "two"', "Three", '"Stop" sign']
    assert [skipped.line for skipped in corpus.skipped] == [4]


def test_a_folder_of_several_languages_asks_which(write, tmp_path):
    write("flickr8kenc.caption.txt", "a.jpg#enc#0 A dog .\n")
    chinese = write("flickr8kzhc.caption.txt", "a.jpg#zhc#0 一只狗。\n")
    write("flickr8ktest.txt", "a\n")
    with pytest.raises(InputError, match=r"flickr8kenc.*flickr8kzhc"):
        read_corpus(tmp_path)
    assert [(e.id, e.split, e.captions) for e in read_corpus(chinese)] == [("a", "test", ["一只狗。"])]


@pytest.fixture
def features(write):
    write("features/shape.txt", "2 3")
    write("features/id.txt", "COCO_val2014_2 COCO_val2014_1")
    return write("features/feature.bin", np.arange(6, dtype="<f4").tobytes()).parent


def test_coco_cn_lines_up_with_its_images_and_features(write, png, features):
    images = [write(f"val2014/COCO_val2014_{n}.jpg", png()) for n in (1, 2)]
    write("coco-cn_test.txt", "COCO_val2014_1\n")
    write("._coco-cn_val.txt", b"\0\5\26\7")
    written = write("written.txt", "COCO_val2014_1#0\t一\nCOCO_val2014_2#0\t二\n")
    corpus = read_corpus([written, write("translated.txt", "COCO_val2014_1#0\t三\n")], strict=True)
    assert [(e.split, e.captions, e.image) for e in corpus] == [
        ("test", ["一", "三"], str(images[0])),
        ("train", ["二"], str(images[1])),
    ]
    assert BigFile(features).rows(e.id for e in corpus).tolist() == [[3, 4, 5], [0, 1, 2]]


def test_bigfile_refuses_unknown_ids_and_wrong_sizes(write, features):
    with pytest.raises(InputError, match="'other'"):
        BigFile(features).rows(["COCO_val2014_1", "other"])
    with pytest.raises(InputError, match="BigFile"):
        read_corpus(features)
    write("features/feature.bin", bytes(20))
    with pytest.raises(InputError, match="24 bytes"):
        BigFile(features)


def test_wit_gathers_the_captions_of_a_section(write):
    header = "language page_url image_url page_title section_title caption_reference_description"
    rows = [
        [*header.split(), "context_page_description", "context_section_description"],
        ["en", "p", "http://example.org/1", "Dog", "Diet", "Eating", "Dogs.", '"Meat,\n""mostly""."'],
        ["nl", "q", "http://example.org/2", "Hond", "Diet", "Eten", "Honden.", "Vlees."],
        ["en", "p", "http://example.org/3", "Dog", "", "A dog", "Dogs."],
        ["en", "p", "http://example.org/4", "Dog", "Diet", "A bone", "Dogs.", "Meat."],
    ]
    path = write("wit_v1.test.all.tsv.gz", gzip.compress("\n".join(map("\t".join, rows)).encode()))
    corpus = read_corpus(path, where={"language": "en"}, strict=True).split("test")
    assert [(e.captions, e.other_captions, e.section_text) for e in corpus] == [
        (["Eating"], ["A bone"], 'Meat,\n"mostly".'),
        (["A bone"], ["Eating"], "Meat."),
        (["A dog"], [], "Dogs."),
    ]
    assert corpus[0].extra["image_url"] == "http://example.org/1"


def test_a_folder_of_images_takes_captions_from_text_files(write, png, tmp_path):
    for name in ("test/train.png", "train/b.PNG", "train/._b.png"):
        write(name, png())
    write("test/train.txt", "A train\r\n\r\nAt speed\r\n")
    write("train/logo.svg", "<svg/>")
    corpus = read_corpus(tmp_path)
    assert [(e.id, e.split, e.captions) for e in corpus] == [
        ("train", "test", ["A train", "At speed"]),
        ("b", "train", []),
    ]
    assert "logo.svg" in corpus.skipped[0].reason and len(corpus.skipped) == 1


def test_a_folder_of_images_takes_captions_from_metadata(write, png, tmp_path):
    image = write("validation/a.png", png())
    write("validation/metadata.jsonl", [{"file_name": "a.png", "text": "Red"}])
    assert [(e.image, e.split, e.captions) for e in read_corpus(tmp_path)] == [(str(image), "val", ["Red"])]


@pytest.mark.filterwarnings("error:.*not valid UTF-8")
@pytest.mark.parametrize(
    ("name", "examples", "captions"),
    [
        ("coco-captions-json/captions_val2017.sample.json", 4, 20),
        ("coco-cn/coco-cn_ext.icap2020.txt", 4573, 4712),
        ("flickr8k/Flickr8k.token.txt", 2, 10),
        ("flickr8k/flickr8kenc.caption.txt", 2, 10),
        ("flickr8k/flickr8kzhc.caption.txt", 10, 10),
        ("flickr8k/flickr8kzhmtest.captions.txt", 2, 10),
        ("karpathy-json/dataset_coco.sample.json", 1, 5),
        ("karpathy-json/dataset_flickr8k.sample.json", 1, 5),
        ("wit/val-00000-of-00005.tsv", 1, 0),
    ],
)
def test_real_samples_load(shared_data, name, examples, captions):
    corpus = read_corpus(shared_data / "formats" / name, strict=True)
    assert (len(corpus), sum(len(example.captions) for example in corpus)) == (examples, captions)


@pytest.mark.parametrize("name", ["f1", "f3d"])
def test_real_bigfiles_equal_their_text_copies(shared_data, name):
    features = BigFile(shared_data / "formats/bigfile" / name)
    rows = [line.split() for line in (features.folder / "id.feature.txt").read_text().strip().splitlines()]
    assert list(features) == [row[0] for row in rows]
    for key, *values in rows:
        assert features[key] == pytest.approx(list(map(float, values)))
