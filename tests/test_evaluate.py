"""`cc.evaluate`, its results, and `ctrlcic score`."""

import math
import shutil
import subprocess
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import ctrlcic_lib as cc
from ctrlcic_lib.data.export import write_corpus, write_csv
from ctrlcic_lib.evaluation import statistics
from ctrlcic_lib.workspace.cli import main

EXAMPLES = [
    cc.Example(
        id=f"00{row}",
        page_title=f"Lake {name}",
        section_text=f"The lake lies in Kent, near Dover. Herons nest on it since 19{row}0.",
        captions=[f"Lake {name} in the county of Kent"],
        highlight_sets=[["Kent"], ["Herons"]][: 1 + row % 2],
    )
    for row, name in enumerate(["Ash", "Elm", "Oak", "Fir", "Yew", "Box"])
]


def words(caption, example, phrases):
    return len(caption.split())


def title(example, phrases):
    return example.page_title


def test_results_are_numbers_and_each_example_counts_once():
    results = cc.evaluate(
        {"title": title, "kent": lambda e, p: "Kent", "copy": "copy"}, EXAMPLES, ["recall", words, "div1"]
    )
    assert results.table.to_dict("index") == {
        "title": {"recall": 0, "words": 2, "div1": 50},
        "kent": {"recall": 75, "words": 1, "div1": 50},  # By caption it would be 67.
        "copy": {"recall": 100, "words": 1, "div1": 100},
    }
    assert list(results.rows) == ["system", "id", "highlights", "caption", "recall", "words"]
    assert results.rows.iloc[11].tolist() == ["kent", "001", "Herons", "Kent", 0, 1]
    assert results.intervals.loc[("kent", "recall"), "n"] == 6


def test_reference_metrics_agree_with_reference_scores():
    names = ["cider", "rouge_l", "meteor", "bleu4"]
    found = cc.evaluate(
        {"s": lambda e, p: f"{e.page_title} in the sun"}, EXAMPLES, names, highlights=0
    ).table.loc["s"]
    expected = cc.reference_scores(
        [f"{e.page_title} in the sun" for e in EXAMPLES], [e.captions for e in EXAMPLES]
    )
    assert found.to_dict() == pytest.approx({name: expected[name] for name in names}) and found.min() > 0


def test_the_paired_test_is_exact_on_few_pictures_and_resamples_by_picture():
    systems = {"copy": "copy", "title": title, "same": title}
    results = cc.evaluate(systems, EXAMPLES, ["recall"])
    assert results.compare("copy", "title").loc["recall"].tolist() == [100, 100, 100, 2 / 2**6]
    assert results.compare("title", "same").loc["recall"].tolist() == [0, 0, 0, 1]
    two_pictures = [cc.Example(**vars(e) | {"image": f"{row % 2}.jpg"}) for row, e in enumerate(EXAMPLES)]
    assert (
        cc.evaluate(systems, two_pictures, ["recall"]).compare("copy", "title").loc["recall", "p"] == 2 / 2**2
    )


@pytest.mark.parametrize(("count", "tolerance"), [(9, 1e-12), (40, 0.03)])
def test_the_paired_test_agrees_with_scipys(count, tolerance):
    from scipy.stats import permutation_test

    first, second = np.random.default_rng(1).integers(4, size=(2, count)) / 3
    first[:2] += 1
    theirs = permutation_test((first - second,), np.mean, permutation_type="samples", rng=0).pvalue
    ours = statistics.paired(first, second, np.mean)["p"]
    assert 0.05 < ours < 0.95 and ours == pytest.approx(theirs, abs=tolerance)


def test_resampling_in_batches_keeps_memory_flat_and_changes_no_figure(monkeypatch):
    first, second = np.random.default_rng(0).normal(size=(2, 4000))
    monkeypatch.setattr(statistics, "PERMUTATIONS", 200)
    monkeypatch.setattr(statistics, "RESAMPLES", 200)
    statistics.paired(first[:3], second[:3], np.mean)  # So that SciPy's import is not counted.

    def measured():
        tracemalloc.start()
        try:
            return statistics.paired(first, second, np.mean), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    batched, peak = measured()
    monkeypatch.setattr(statistics, "ENTRIES_AT_ONCE", 10**9)
    whole, whole_peak = measured()
    assert batched == whole and peak < 5e6 < whole_peak


def test_a_metric_that_applies_to_no_caption_is_missing_and_not_zero():
    results = cc.evaluate({"a": title, "b": "copy"}, EXAMPLES, ["recall"], highlights=0)
    assert math.isnan(results.table.loc["a", "recall"]) and results.compare("a", "b").isna().all(axis=None)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl", ".parquet"])
def test_a_file_of_captions_is_scored_like_the_function_that_wrote_it(tmp_path, suffix, tiny_support):
    rows, file = (
        cc.evaluate(["template"], EXAMPLES).rows[["id", "caption", "highlights"]],
        tmp_path / f"c{suffix}",
    )
    write = {".csv": rows.to_csv, ".xlsx": rows.to_excel, ".parquet": rows.to_parquet}.get(suffix)
    write(file, index=False) if write else rows.to_json(file, orient="records", lines=True)
    table = cc.evaluate({"file": str(file), "function": "template"}, EXAMPLES).table
    assert table.loc["file"].tolist() == table.loc["function"].tolist()


def test_a_caption_with_no_highlights_stands_for_each_case_and_stays_text(tmp_path):
    file = write_csv(tmp_path / "c.csv", ({"id": e.id, "caption": "=Kent"} for e in EXAMPLES))
    results = cc.evaluate({"file": file}, EXAMPLES, ["recall"])
    assert results.table.loc["file", "recall"] == 75 and set(results.rows["caption"]) == {"=Kent"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cc.evaluate(["copy"], EXAMPLES, ["recal"]), "Did you mean 'recall'"),
        (lambda: cc.evaluate(["p_ctrl_frase"], EXAMPLES), "Did you mean 'p_ctrl_phrase'"),
        (lambda: cc.evaluate(["absent.csv"], EXAMPLES), "no file"),
        (lambda: cc.evaluate(["copy"], EXAMPLES).compare("copy", "cpoy"), "Did you mean 'copy'"),
        (lambda: cc.evaluate(["copy"], EXAMPLES, [lambda c, e, p: "long"]), "Return a finite number"),
        (lambda: cc.evaluate(["copy"], EXAMPLES, [words, "words"]), "Two columns"),
        (lambda: cc.evaluate({"none": lambda e, p: None}, EXAMPLES), "as a string"),
        (lambda: cc.evaluate(["copy"], EXAMPLES * 2), "have the id"),
        (lambda: cc.evaluate(["copy"], []), "no examples"),
    ],
)
def test_what_is_unknown_or_unusable_is_named(call, message):
    with pytest.raises(cc.InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,caption\n00O,A lake", "unknown id '00O'"),
        ("id,text\n000,A lake", "no column 'caption'"),
        ("id,caption,highlights\n000,A,Kant", "line 2.*Kent"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, content, message):
    (tmp_path / "c.csv").write_text(content)
    with pytest.raises(cc.InputError, match=message):
        cc.evaluate([tmp_path / "c.csv"], EXAMPLES[:1])


def test_latex_escapes_names_and_compiles(tmp_path):
    signs = 'a<b>c|d --e "f" !` α≤1'
    systems = {"p_ctrl & co #1": title, "[50%] ~^\\{": "copy", signs: lambda e, p: ""}
    latex = cc.evaluate(systems, EXAMPLES, {"bare": "bare", "x>1": "div2"}).to_latex()
    assert r"a\textless{}b\textgreater{}c\textbar{}d -\kern0pt-e" in latex and r"x\textgreater{}1" in latex
    assert latex.isascii() and "{Failed}" in latex and "& -- & -- & 9 " in latex
    assert r"Bare \%" in latex and r"p\_ctrl \& co \#1" in latex
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    (tmp_path / "t.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{latex}\end{{document}}")
    subprocess.run(
        ["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL
    )


def test_the_score_command_adds_the_baselines_on_the_files_own_highlights(tmp_path, capsys):
    corpus = write_corpus(tmp_path / "corpus.jsonl", EXAMPLES)
    file = write_csv(
        tmp_path / "theirs.csv",
        ({"id": e.id, "caption": "Near Dover", "highlights": "Dover"} for e in EXAMPLES[:3]),
    )
    assert main(["score", str(file), "--corpus", str(corpus), "--out", str(tmp_path / "rows.csv")]) == 0
    assert "theirs, less page_title_clause" in capsys.readouterr().out
    recall = pd.read_csv(tmp_path / "rows.csv").groupby("system")["recall"].agg(list).to_dict()
    assert recall == {"theirs": [100] * 3, "page_title": [0] * 3, "page_title_clause": [100] * 3}
    assert main(["score", str(file), "--corpus", str(corpus), "--out", str(file)]) == 1
