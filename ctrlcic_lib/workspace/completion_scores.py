"""iCap's stage I for a run: captions, suggestions for edits, and the typist's savings, in completion.json."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ctrlcic_lib.core.errors import RewrittenTextWarning, UnusedImageWarning
from ctrlcic_lib.core.progress import in_batches
from ctrlcic_lib.core.storage import building, digest, read_versioned, stamp_of, write_versioned
from ctrlcic_lib.core.text import one_line
from ctrlcic_lib.display.gallery import caption_card, show
from ctrlcic_lib.display.markup import Html
from ctrlcic_lib.evaluation import edits, reference, typist
from ctrlcic_lib.evaluation.statistics import Score, estimate
from ctrlcic_lib.models.base import Scene
from ctrlcic_lib.models.icap.captioner import LstmCaptioner
from ctrlcic_lib.models.icap.lookup import PrefixLookup
from ctrlcic_lib.models.icap.vocabulary import UNKNOWN_TEXT
from ctrlcic_lib.models.methods import COMPLETERS
from ctrlcic_lib.study.store import StudyLog
from ctrlcic_lib.workspace import completers
from ctrlcic_lib.workspace.run import Run
from ctrlcic_lib.workspace.sources import log_path

Scores = dict[str, dict[str, Score]]
AS_TYPED, LOOKUP, NO_IMAGE, APPENDED = "as_typed", "lookup", "_no_image", "_appended"
_EDITS = {"end": edits.cut_short, "middle": edits.with_a_gap}


class CompletionScorer:
    def __init__(self, run: Run) -> None:
        self.run, self.data = run, completers.completer_data(run, "completer_test")
        self.examples = list(self.data.examples)
        self.methods = [method for method in COMPLETERS if method in run.params.completers]
        self.sentences = [one_line(example.captions[0]) for example in self.examples]

    @property
    def labels(self) -> dict[str, str]:
        """Every row of the tables, in order."""
        labels = {AS_TYPED: "The text as typed", LOOKUP: "Look-up by prefix"}
        for method in self.methods:
            recipe = COMPLETERS[method]
            if recipe.kind == "infill":
                labels[method + NO_IMAGE] = f"{recipe.label}, no image"
            labels[method] = recipe.label
            if recipe.kind == "forward":
                labels[method + APPENDED] = f"{recipe.label}, right side appended"
        return labels

    def evaluate(self) -> dict[str, Any]:
        """Score each system that has not been scored with these inputs, and write completion.json."""
        with self.run.writing(), warnings.catch_warnings():
            for expected in (RewrittenTextWarning, UnusedImageWarning):  # The tables say so instead.
                warnings.simplefilter("ignore", expected)
            systems = {system: self._cached(system) | self._replayed(system) for system in self.labels}
            results = {
                "split": self.run.params.test_split,
                "examples": len(self.examples),
                "labels": self.labels,
                "variants": {
                    "coco": f"{reference.COCO_VARIANT}.",
                    "meteor": reference.meteor_variant([example.captions for example in self.examples]) + ".",
                },
                "systems": systems,
            }
            write_versioned(self.run.folder / "completion.json", results)
        return results

    def side_by_side(self, count: int = 4) -> Html:
        """Table 4: each model's first suggestion for the same unfinished sentence."""
        cards, scenes = [], {method: self.scenes(method) for method in self.methods}
        for row, sentence in enumerate(self.sentences[:count]):
            make = edits.cut_short if row % 2 else edits.with_a_gap
            if edit := make(sentence, self.run.params.seed):
                with warnings.catch_warnings(action="ignore", category=RewrittenTextWarning):
                    best = {name: own[row].complete(edit.left, edit.right) for name, own in scenes.items()}
                lines = [("Typed", f"{edit.left}∧{edit.right}"), ("Final", edit.final)]
                lines += [(self.labels[name], "".join(found[:1])) for name, found in best.items()]
                cards.append(caption_card(self.examples[row], [(label, [], text) for label, text in lines]))
                cards[-1].text = []  # These models read no article.
        return show(cards)

    def scenes(self, system: str) -> list[Scene]:
        if system == LOOKUP:
            return list(map(self._lookup.prepare, self.examples))
        features = np.asarray(self.data.features)
        shown = np.zeros_like(features) if system.endswith(NO_IMAGE) else features
        return list(map(self._completer(system).scene_of, self.examples, shown))

    def _completer(self, system: str) -> LstmCaptioner:
        return completers.trained_completer(self.run, _method_of(system))

    @cached_property
    def _lookup(self) -> PrefixLookup:
        return PrefixLookup(self._training_captions)

    @cached_property
    def _training_captions(self) -> list[str]:
        return [
            one_line(text) for example in self.run.examples("completer_train") for text in example.captions
        ]

    def _cached(self, system: str) -> Scores:
        run, method = self.run, _method_of(system)
        source = (
            completers.model_stamp(run, method)
            if method in COMPLETERS
            else run.examples("completer_train").text_digest
        )
        stamp = digest([system, source, run.params.seed, version("ctrlcic"), self._data_stamp])
        folder = run.folder / "completions" / system
        if stamp_of(folder) != stamp:
            with building(folder, stamp) as draft:
                self._score(system, draft)
        return read_versioned(folder / "scores.json")

    @cached_property
    def _data_stamp(self) -> str:
        return completers.data_stamp(self.run, "completer_test")

    def _score(self, system: str, folder: Path) -> None:
        scenes = [] if system == AS_TYPED else self.scenes(system)
        scores: Scores = {}
        outputs: dict[str, Any] = {"ids": [example.id for example in self.examples]}
        if system not in (AS_TYPED, LOOKUP) and not system.endswith(APPENDED):
            captions = outputs["captions"] = [scene.caption() for scene in scenes]
            references = [example.captions for example in self.examples]
            # As one word, and not as three tokens.
            scored = [caption.replace(UNKNOWN_TEXT, "unk") for caption in captions]
            scores["captions"] = reference.coco_estimates(scored, references, orders=(1, 2, 3, 4))
            scores["captions"]["oov"] = estimate([100 * (UNKNOWN_TEXT in caption) for caption in captions])
        for place, make in _EDITS.items():
            if place == "end" and system.endswith(APPENDED):
                continue
            cases = {
                row: edit
                for row, text in enumerate(self.sentences)
                if (edit := make(text, self.run.params.seed))
            }
            found = [_suggest(system, scenes[row], edit) if scenes else [] for row, edit in cases.items()]
            scores[place] = edits.rank_scores(list(cases.values()), found)
            outputs[place] = [[*edit, own] for edit, own in zip(cases.values(), found, strict=True)]
        if _is_for_typing(system):
            scores |= self._typed(system, scenes)
        write_versioned(folder / "scores.json", scores)
        write_versioned(folder / "outputs.json", outputs)
        print(f"Scored {system}", flush=True)

    def _typed(self, system: str, scenes: Sequence[Scene]) -> Scores:
        strokes = []
        for [row] in in_batches(range(len(scenes)), 1, f"Typing with {system}"):
            strokes.append(list(typist.type_out(self.sentences[row], scenes[row].complete)))
            scenes[row].encoded = None  # Frees the states that it kept.
        seen = set(self._training_captions)
        new = [row for row, sentence in enumerate(self.sentences) if sentence not in seen]
        return {
            "typist": typist.savings(self.sentences, strokes),
            "typist_unseen": typist.savings(
                [self.sentences[row] for row in new], [strokes[row] for row in new]
            ),
        }

    def _replayed(self, system: str) -> Scores:
        """The paper's own test: the text just before each selection that an annotator made."""
        cases = StudyLog(log_path(self.run.params)).replays()
        if not cases or system.endswith(NO_IMAGE):
            return {}
        found: list[list[str]] = [[] for _ in cases]
        if system != AS_TYPED:
            captioner = self._lookup if system == LOOKUP else self._completer(system)
            found = [_suggest(system, captioner.prepare(example), edit) for example, edit in cases]
        return {"replayed": edits.rank_scores([edit for _, edit in cases], found)}


def _method_of(system: str) -> str:
    return system.removesuffix(NO_IMAGE).removesuffix(APPENDED)


def _suggest(system: str, scene: Scene, edit: edits.Edit) -> list[str]:
    found = scene.complete(edit.left, edit.right, k=edits.RANKS)
    return [sentence + edit.right for sentence in found] if system.endswith(APPENDED) else found


def _is_for_typing(system: str) -> bool:
    """Ours, its baselines, and the model of the paper's study. Its word-level ones cannot finish a word."""
    return system in (LOOKUP, "abd_cap_char") or _method_of(system).endswith("_infill")
