"""A log written by simulated typists, for when nobody has annotated yet."""

from collections.abc import Sequence

from ctrlcic_lib.core.text import one_line
from ctrlcic_lib.evaluation.typist import type_out
from ctrlcic_lib.models.base import Scene
from ctrlcic_lib.study.store import StudyLog

SECONDS_A_KEY = 0.25


def simulate(log: StudyLog, scenes: Sequence[Scene]) -> None:
    """Two typists copy each example's first caption. One takes suggestions, and one never looks at them."""
    for scene in scenes:
        sentence = one_line(scene.example.captions[0])
        for name, suggest in (
            ("simulated, assisted", scene.complete),
            ("simulated, unaided", lambda text: []),
        ):
            work = log.begin(name, scene.example, scene.captioner.name)
            clock = 0.0
            states = [(0.0, "", 0)]
            for stroke in type_out(sentence, suggest):
                clock += SECONDS_A_KEY * stroke.keys
                if stroke.rank:
                    taken = {
                        "rank": stroke.rank,
                        "word_only": stroke.action == "word",
                        "suggestions": stroke.offered,
                    }
                    log.record_selection(
                        work, clock, taken | {"left": states[-1][1], "right": ""}, stroke.text
                    )
                states.append((clock, stroke.text, len(stroke.text)))
            log.record_states(work, states)
            log.end(work, clock, sentence)
