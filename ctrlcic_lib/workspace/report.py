"""report.html: one file with nothing to fetch, put together from the parts that notebooks have written."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctrlcic_lib.core.registry import label_of
from ctrlcic_lib.core.storage import write_text
from ctrlcic_lib.display.markup import Html, render
from ctrlcic_lib.evaluation.tables import TABLES, table
from ctrlcic_lib.workspace.run import Run, exclusive
from ctrlcic_lib.workspace.sources import SAMPLES

if TYPE_CHECKING:
    from ctrlcic_lib.workspace.evaluation import Analysis

SMALL_TEST_SET = 30
_GUARDS = (
    "Copying the highlight scores a recall of 100, so read recall beside its guards. A bare caption has no content "
    "word beyond the highlight and the page title. An invented one has a name or number found nowhere in the "
    "context. Neither says whether a caption is true of the picture: for that, read the captions below."
)


def write_report(analysis: "Analysis", picker_view: str | None = None) -> Path:
    """Ctrl-CIC's part."""
    from ctrlcic_lib.evaluation.judge.tables import judge_report
    from ctrlcic_lib.workspace.evaluation import saved_metrics
    from ctrlcic_lib.workspace.judging import saved_judgement

    run, metrics = analysis.run, saved_metrics(analysis.run)
    sections: dict[str, Iterable[Any]] = {
        "Scores": [_GUARDS, *(table(metrics, name) for name in TABLES)],
        "The judge": [judge_report(saved_judgement(run))],
        f"Captions by highlight: {label_of(analysis.featured)}": [analysis.by_highlight(5)],
        "Captions by system": [analysis.by_system()],
        "With another picture": [analysis.swapped_images()],
        "Failures": [analysis.failures()],
    }
    if picker_view:
        sections["The highlight picker"] = [Html(picker_view)]
    tested = about_test_set(metrics, run.params.test_corpus or run.params.corpus)
    return write_part(
        run, "05_qualitative_analysis", "Ctrl-CIC: captions that follow highlights", sections, tested
    )


def write_completion_report(run: Run, results: dict[str, Any], examples: Html) -> Path:
    from ctrlcic_lib.evaluation.completion_tables import TABLES, completion_table

    sections: dict[str, Iterable[Any]] = {
        "Scores": [completion_table(results, name) for name in TABLES],
        "iCap table 4. Examples": [examples],
    }
    tested = about_test_set(results, run.params.completer_corpus or run.params.corpus)
    return write_part(run, "06_caption_completion", "iCap: completing captions", sections, tested)


def about_test_set(results: dict[str, Any], corpus: str) -> Html:
    warnings = ["A sample this small shows the mechanism, not a result."] * (
        results["examples"] < SMALL_TEST_SET
    )
    warnings += ["The sample's articles, captions and highlights are model-written."] * (corpus in SAMPLES)
    return render("test_set.html", results=results, corpus=corpus, warning=" ".join(warnings))


@exclusive
def write_part(
    run: Run, notebook: str, title: str, sections: Mapping[str, Iterable[Any]], opening: str = ""
) -> Path:
    """A section holds paragraphs of text, and anything that shows itself as HTML."""
    part = render("part.html", title=title, opening=opening, sections=sections)
    write_text(run.folder / "report" / f"{notebook}.html", part)
    return assemble(run)


def assemble(run: Run) -> Path:
    path, files = run.folder / "report.html", sorted(run.folder.glob("report/*.html"))
    if files:
        parts = [Html(file.read_text(encoding="utf-8")) for file in files]
        manifest = json.dumps(run.manifest, indent=2, ensure_ascii=False)
        write_text(path, render("report.html", name=run.folder.name, parts=parts, manifest=manifest))
    else:
        path.unlink(missing_ok=True)
    return path
