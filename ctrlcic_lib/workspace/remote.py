"""A run's use of a server: its clients, and the test highlights that a model there selects."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from ctrlcic_lib.core.bars import in_batches
from ctrlcic_lib.core.cache import Cached
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import Span
from ctrlcic_lib.data.export import write_corpus
from ctrlcic_lib.data.selection import Selection
from ctrlcic_lib.models.remote.client import Allowance, ChatClient
from ctrlcic_lib.models.remote.selection import with_selected_highlights
from ctrlcic_lib.workspace.run import Run, exclusive

_SETTINGS = ("highlight_model", "api_url", "api_max_tokens", "api_temperature")


@lru_cache(maxsize=8)
def allowance_of(run: Run) -> Allowance:
    return Allowance(run.params.api_max_requests)


def client_for(run: Run, model: str) -> ChatClient:
    params = run.params
    limits = params.api_concurrency, params.api_retries, params.api_max_tokens, params.api_temperature
    return ChatClient(str(params.api_url), model, run.folder / "replies", *limits, allowance_of(run))


@exclusive
def select_highlights(run: Run) -> Path | None:
    """Write the test examples, with the highlights that `highlight_model` chooses, as a corpus."""
    params = run.params
    folder = run.folder / "highlights"
    if params.highlight_model is None:
        return None
    result = _highlights(run)
    # Highlights that are stored stay as they are. Only the examples that got none are asked about again.
    is_due = result.is_due
    stored = [] if is_due else [example.highlight_sets for example in _selected(run)]
    if is_due or not all(stored):
        client = client_for(run, params.highlight_model)
        with result.building() as (draft, _):
            write_corpus(draft / "examples.jsonl", _with_highlights(run, client, stored))
        _selected.cache_clear()
    return folder / "examples.jsonl"


def _with_highlights(run: Run, client: ChatClient, stored: list[list[list[Span]]]) -> Iterator[Example]:
    examples = run.examples("test")
    sizes = (run.params.sets_per_example, run.params.pairs_per_example)
    for rows in in_batches(range(len(examples)), 64, "Selecting highlights"):
        batch = {row: replace(examples[row], highlight_sets=stored[row] if stored else []) for row in rows}
        lacking = {row: example for row, example in batch.items() if not example.highlight_sets}
        chosen = with_selected_highlights(client, list(lacking.values()), *sizes, run.test_seed)
        yield from (batch | dict(zip(lacking, chosen, strict=True))).values()


def scored_examples(run: Run) -> Selection:
    """The test examples, with the selected highlights if the run selects any."""
    if run.params.highlight_model is None:
        return run.examples("test")
    run.require(_highlights(run), "selected highlights", "04_evaluation")
    return _selected(run)


@lru_cache(maxsize=1)
def _selected(run: Run) -> Selection:
    """Only the highlights come from the saved corpus, whose paths to images break if the run folder moves."""
    with (run.folder / "highlights/examples.jsonl").open(encoding="utf-8") as lines:
        saved = zip(run.examples("test"), map(json.loads, lines), strict=True)
        examples = [replace(example, highlight_sets=record["highlight_sets"]) for example, record in saved]
    return Selection(examples, None, 0, captioned=False)


def _highlights(run: Run) -> Cached:
    settings = run.params.pick(*_SETTINGS, "sets_per_example", "pairs_per_example") | {"seed": run.test_seed}
    examples = run.examples("test")
    return Cached(
        run.folder / "highlights", settings, examples.text_digest, examples.image_digest, root=run.folder
    )
