"""A captioner on an OpenAI-compatible server: the paper's GPT-4 rows."""

import threading
import warnings
from collections import Counter
from collections.abc import Sequence

from ctrlcic_lib.core.blank import is_blank
from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.suggestions import gap_in
from ctrlcic_lib.core.text import one_line
from ctrlcic_lib.models.base import Captioner, Request, Scene
from ctrlcic_lib.models.remote.client import ChatClient, Reply
from ctrlcic_lib.models.remote.messages import Form, Question, article

_WRITE = (
    "You write the caption that stands under a picture in an article. Give `count` different captions, best first, "
    "in the article's language. A caption is one short sentence or phrase. It says what is pictured, and takes "
    "names and facts only from the article. Where highlights are given, work each of them in word for word, and "
    "relate it to the picture without claiming that it is visible when it is not."
)
_FILL = (
    f"{_WRITE} Someone has begun this caption. Each of yours must start with `left` and end with `right`, character "
    "for character; `left` may stop in the middle of a word."
)
_DESCRIBE = "Describe what can be seen in the picture in two or three plain sentences. Do not guess at names."


class Captions(Form):
    captions: list[str]

    def answers(self, question: Question) -> bool:
        return not all(map(is_blank, self.captions))


class Description(Form):
    description: str

    def answers(self, question: Question) -> bool:
        return not is_blank(self.description)


class RemoteCaptioner(Captioner):
    """With `described`, the picture reaches the writer only as words."""

    sees_images = True

    def __init__(self, client: ChatClient, described: bool) -> None:
        super().__init__()
        self.lock = threading.RLock()  # Never one that local models share: a server may take minutes.
        self.client, self.described = client, described
        self.name = client.model
        self.note = f"The picture and the text are sent to {client.url}."

    def write(self, requests: Sequence[Request]) -> list[list[str]]:
        if any(request.required for request in requests):
            raise InputError(f"{self.name} is remote, so no phrase can be made certain. Leave require out.")
        return [captions or [""] for captions in self._captions(requests, _WRITE, {})]

    def fill(self, request: Request, left: str, right: str) -> list[str]:
        [sentences] = self._captions([request], _FILL, {"left": left, "right": right})
        return [sentence for sentence in sentences if gap_in(sentence, left, right) is not None]

    def _captions(self, requests: Sequence[Request], task: str, typed: dict[str, str]) -> list[list[str]]:
        if self.described:
            self._describe(list(dict.fromkeys(request.scene for request in requests)))
        questions = {}
        for row, request in enumerate(requests):
            example = request.scene.example
            data = {"count": request.k, **typed}
            if self.described and example.image is not None and not request.scene.encoded:
                continue  # Its description failed, and a caption from the text alone would pass for one that had it.
            if self.described:
                data["picture"] = request.scene.encoded
            image = None if self.described else example.image
            questions[row] = Question(task, article(example, request.spans) | data, image)
        replies = self._warn_of_failures(self.client.ask(list(questions.values()), Captions))
        captions: list[list[str]] = [[] for _ in requests]
        for row, reply in zip(questions, replies, strict=True):
            if reply.answer:
                texts = (
                    text if typed else one_line(text) for text in reply.answer.captions if not is_blank(text)
                )
                captions[row] = list(dict.fromkeys(texts))[: requests[row].k]
        return captions

    def _describe(self, scenes: list[Scene]) -> None:
        """A record's own `image_description` is used as it is, so that a text-only server can do the rest."""
        for scene in scenes:
            scene.encoded = scene.encoded or str(scene.example.extra.get("image_description") or "")
        unseen = [scene for scene in scenes if not scene.encoded and scene.example.image is not None]
        replies = self.client.ask(
            [Question(_DESCRIBE, {}, scene.example.image) for scene in unseen], Description
        )
        for scene, reply in zip(unseen, self._warn_of_failures(replies), strict=True):
            scene.encoded = reply.answer.description if reply.answer else ""

    def _warn_of_failures(self, replies: list[Reply]) -> list[Reply]:
        if failures := Counter(reply.failure for reply in replies if reply.failure):
            counts = ", ".join(f"{count} {failure}" for failure, count in failures.items())
            warnings.warn(
                f"Of {len(replies)} replies from {self.name}, {counts}. They are blank, and are asked for again next time.",
                stacklevel=2,
            )
        return replies
