"""What a run's corpora hold, and what is wrong with them."""

from itertools import chain

import pandas as pd

from ctrlcic_lib.data.export import write_csv
from ctrlcic_lib.data.leaks import find_leaks
from ctrlcic_lib.display.markup import Html, note
from ctrlcic_lib.workspace.run import Role, Run, withdraw

_USES: dict[Role, str] = {"train": "trained on", "second": "trained on next", "test": "scored on"}


def summary(run: Run) -> pd.DataFrame:
    """Sizes of the corpora. Their hashes go into the manifest."""
    rows = {}
    for role in run.roles:
        corpus = run.corpus(role)
        used = run.examples(role)
        run.record("data_hash", {role: corpus.fingerprint})
        rows[_USES[role]] = {split: len(corpus.split(split)) for split in ("train", "val", "test")} | {
            "used here": len(used),
            "with an image": sum(example.image is not None for example in used),
            "with highlights": sum(bool(example.highlight_sets) for example in used),
        }
    return pd.DataFrame.from_dict(rows, "index")


def skipped(run: Run) -> pd.DataFrame | Html:
    """Records that could not be read. All of them are written to skipped.csv."""
    records = dict.fromkeys(record for role in run.roles for record in run.corpus(role).skipped)
    rows = [record._asdict() for record in records]
    if not rows:
        withdraw(run.folder / "skipped.csv", "table")
        return note("Every record was read.")
    write_csv(run.folder / "skipped.csv", rows)
    return pd.DataFrame(rows)


def leaks(run: Run) -> pd.DataFrame | Html:
    """What this run's training and test examples share, even where they come from different corpora."""
    shared = find_leaks(chain(*map(run.examples, run.roles)))
    if len(shared):
        return shared
    return note("The training and test examples share no page, image, section or caption.")
