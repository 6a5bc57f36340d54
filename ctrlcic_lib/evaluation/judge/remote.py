"""The paper's comparative judge, on an OpenAI-compatible server."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from ctrlcic_lib.core.bars import in_batches
from ctrlcic_lib.evaluation.judge.criteria import CRITERIA, Judge, Pair, Verdict
from ctrlcic_lib.models.remote.client import ChatClient
from ctrlcic_lib.models.remote.messages import Form, Question, article

Mark = Annotated[int, Field(ge=1, le=5)]
_TASK = "\n".join(
    [
        "A picture illustrates a section of an article. A reader highlighted some of its words, and wants a caption "
        "that turns to them. Mark two captions, A and B, from 1 (fails) to 5 (could not be better) on each of:",
        *(f"- {key}, {name.lower()}. {question}" for key, (name, question) in CRITERIA.items()),
        "Work in this order. In `steps`, list the checks that this picture and these highlights call for. Carry them "
        "out on each caption in `analysis_a` and `analysis_b`. Weigh the two in `comparison`. Only then give marks, "
        "taking each criterion on its own. The order of the captions is chance, and length is no merit.",
    ]
)


class CaptionMarks(Form):
    CR: Mark
    HR: Mark
    IC: Mark
    OQ: Mark


class Assessment(Form):
    steps: list[str]
    analysis_a: str
    analysis_b: str
    comparison: str
    marks_a: CaptionMarks
    marks_b: CaptionMarks


class RemoteJudge(Judge):
    def __init__(self, client: ChatClient) -> None:
        self.client, self.name = client, client.model

    def mark(self, showings: Sequence[tuple[Pair, bool]]) -> list[Verdict]:
        verdicts: list[Verdict] = []
        for batch in in_batches(showings, 8 * self.client.concurrency, f"Judging with {self.name}"):
            for reply in self.client.ask([_question(*showing) for showing in batch], Assessment):
                assessment = reply.answer
                verdicts.append(
                    (assessment.marks_a.model_dump(), assessment.marks_b.model_dump())
                    if assessment
                    else str(reply.failure)
                )
        return verdicts


def _question(pair: Pair, reference_first: bool) -> Question:
    first, second = pair.shown(reference_first)
    data = article(pair.example, pair.spans) | {"caption_a": first, "caption_b": second}
    return Question(_TASK, data, pair.example.image)
