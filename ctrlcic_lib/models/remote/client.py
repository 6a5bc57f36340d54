"""Questions to an OpenAI-compatible server, with checked JSON answers that are paid for only once."""

import os
import threading
import time
import warnings
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import regex
from pydantic import BaseModel, ValidationError

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.storage import digest, read_versioned, write_versioned
from ctrlcic_lib.models.remote.messages import Question
from ctrlcic_lib.workspace.config import check_api_url, check_params

Answer = TypeVar("Answer", bound=BaseModel)
KEY_VARIABLE = "OPENAI_API_KEY"
TIMEOUT_SECONDS = 300
LONGEST_WAIT_SECONDS = 60
# The server turns down this one question, and would take the others.
_DECLINED = ("content_policy_violation", "content_filter")
# Servers agree on no code for these, so they are known by the words of OpenAI, vLLM, llama.cpp and Ollama.
_TOO_LONG = regex.compile(r"(?i)context[ _](length|size|window)|maximum model length|prompt.{0,40} too long")
_NO_IMAGES = regex.compile(
    r"(?i)image input|image_url is only|not a multimodal|not support (image|vision|multimodal)|images? (is|are) not supp"
)
_REMEDIES = {
    None: "Check api_url, and that the server is running.",
    400: "Check that the model takes images; api_max_tokens and api_temperature can be set to none.",
    401: f"Put a valid key in the environment variable {KEY_VARIABLE}.",
    404: "Check the model's name, and api_url.",
}


class _TooLong(Exception):
    """The question does not fit into the model's context."""


@dataclass
class Reply(Generic[Answer]):
    answer: Answer | None
    failure: str | None = None  # "refused", "too long", "cut off", "empty" or "invalid".


@dataclass
class Allowance:
    """What a run may still ask for, and what it has used. Its clients share one."""

    max_requests: int = 2000
    used: Counter[str] = field(default_factory=Counter)
    lock: Any = field(default_factory=threading.Lock)

    def add(self, **counts: int) -> None:
        with self.lock:
            if self.used["requests"] + counts.get("requests", 0) > self.max_requests:
                raise InputError(
                    f"The cap of {self.max_requests} requests is reached. The replies so far are kept: "
                    "run again to go on, or raise api_max_requests."
                )
            self.used.update(counts)


@dataclass
class ChatClient:
    url: str
    model: str
    cache: Path
    concurrency: int = 4
    retries: int = 4
    max_tokens: int | None = 2048
    temperature: float | None = 0.0
    allowance: Allowance = field(default_factory=Allowance)

    def __post_init__(self) -> None:
        import openai

        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        # Its own retries would repeat a request whose quota is spent, and would escape the cap.
        self._api = openai.OpenAI(
            base_url=check_api_url(self.url),
            api_key=self._key or "none",
            max_retries=0,
            timeout=TIMEOUT_SECONDS,
        )
        self._takes_schemas = True
        self._refused_settings: set[str] = set()

    @classmethod
    def of(cls, url: str, model: str, cache: Path, settings: dict[str, Any]) -> Self:
        """`settings` have the names, checks and defaults of a run's parameters."""
        params = check_params(settings)
        limits = params.api_concurrency, params.api_retries, params.api_max_tokens, params.api_temperature
        return cls(url, model, cache, *limits, Allowance(params.api_max_requests))

    def ask(self, questions: Sequence[Question], form: type[Answer]) -> list[Reply[Answer]]:
        """A reply for each question. An error that would strike them all stops the rest, and keeps what is done."""
        bodies = [self._body(question, form) for question in questions]
        files = [self.cache / f"{digest([self.url.rstrip('/'), body])}.json" for body in bodies]
        wanted = {file: body for file, body in zip(files, bodies, strict=True) if not file.exists()}
        self.allowance.add(cached=len(files) - len(wanted))
        stop, too_long = threading.Event(), set()

        def fetch(file: Path) -> None:
            try:
                if not stop.is_set() and (record := self._fetch(wanted[file], form, stop)):
                    write_versioned(file, record)
            except _TooLong:
                too_long.add(file)  # Not kept, since the server may be started with more room.
            except BaseException:
                stop.set()
                raise

        with ThreadPoolExecutor(self.concurrency) as pool:
            try:
                list(pool.map(fetch, wanted))
            finally:
                stop.set()
        return [
            Reply(None, "too long") if file in too_long else _checked(read_versioned(file), form)
            for file in files
        ]

    def _body(self, question: Question, form: type[BaseModel]) -> dict[str, Any]:
        settings = {"max_tokens": self.max_tokens, "temperature": self.temperature}
        given = {name: value for name, value in settings.items() if value is not None}
        return {"model": self.model, "messages": question.messages(form), **given}

    def _fetch(
        self, body: dict[str, Any], form: type[BaseModel], stop: threading.Event
    ) -> dict[str, Any] | None:
        import openai

        failures, with_schema = 0, self._takes_schemas
        strict = {"name": form.__name__, "strict": True, "schema": form.model_json_schema()}
        while not stop.is_set():
            shape = {"type": "json_schema", "json_schema": strict} if with_schema else {"type": "json_object"}
            sent = self._as_taken(body)
            self.allowance.add(requests=1)
            try:
                completion = self._api.chat.completions.create(**sent, response_format=shape)  # type: ignore[call-overload]
            except openai.APIError as error:
                status, said = getattr(error, "status_code", None), f"{error.code} {error}"
                is_about_request = status in (400, 413, 422, 500)
                if error.code in _DECLINED:
                    return {"text": "", "finish": "content_filter", "refusal": error.code}
                if is_about_request and _TOO_LONG.search(said):
                    raise _TooLong from None
                if is_about_request and _NO_IMAGES.search(said):
                    raise self._explained(error, "Use a model that takes images.") from None
                if status in (400, 422) and self._learn_refused_setting(said, sent):
                    continue
                if status in (400, 422) and with_schema:
                    with_schema = False
                    continue
                if "insufficient_quota" in (error.code, error.type):
                    raise self._explained(error, "The account's quota is spent.") from None
                is_passing = status is None or status in (408, 409, 429) or status >= 500
                if not is_passing or failures == self.retries:
                    raise self._explained(error, _REMEDIES.get(status, "Try again later.")) from None
                stop.wait(_wait_after(error, failures))
                failures += 1
            else:
                if self._takes_schemas and not with_schema:  # Only now is the schema known to be the cause.
                    self._takes_schemas = False
                    self.allowance.add(schema_fallbacks=1)
                return self._record(completion) | {"response_format": shape["type"]}
        return None

    def _as_taken(self, body: dict[str, Any]) -> dict[str, Any]:
        sent = {name: value for name, value in body.items() if name not in self._refused_settings}
        return sent | (
            {"max_completion_tokens": body["max_tokens"]} if "max_tokens" in body.keys() - sent else {}
        )

    def _learn_refused_setting(self, said: str, sent: dict[str, Any]) -> bool:
        """OpenAI's reasoning models want `max_completion_tokens`, and no temperature but their own."""
        match = regex.search(r"Unsupported (?:parameter|value): \W*(max_tokens|temperature)", said)
        if not match or match[1] not in sent:
            return False
        if match[1] == "temperature":
            warnings.warn(f"{self.model} takes no temperature, so its replies vary by chance.", stacklevel=1)
        self._refused_settings.add(match[1])
        return True

    def _record(self, completion: Any) -> dict[str, Any]:
        if not getattr(completion, "choices", None):
            raise InputError(
                f"{self.url} did not answer as a chat server does. Check api_url; it usually ends in /v1."
            )
        choice, usage = completion.choices[0], completion.usage
        tokens = {name: getattr(usage, name, None) or 0 for name in ("prompt_tokens", "completion_tokens")}
        self.allowance.add(**tokens)
        text, refusal = (
            self._without_key(getattr(choice.message, name, None) or "") for name in ("content", "refusal")
        )
        return {
            "text": text,
            "refusal": refusal,
            "finish": choice.finish_reason,
            "time": time.time(),
            **tokens,
        }

    def _explained(self, error: Exception, remedy: str) -> InputError:
        said = self._without_key(str(error))[:400]
        return InputError(f"{self.model} at {self.url} failed: {said} {remedy} The replies so far are kept.")

    def _without_key(self, text: str) -> str:
        """Servers echo keys in errors. A short one is a placeholder, and may well be an ordinary word."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def _wait_after(error: Exception, failures: int) -> float:
    asked = getattr(getattr(error, "response", None), "headers", {}).get("retry-after", "")
    return min(
        float(asked) if regex.fullmatch(r"\d+(\.\d+)?", asked) else 2.0**failures, LONGEST_WAIT_SECONDS
    )


def _checked(record: dict[str, Any], form: type[Answer]) -> Reply[Answer]:
    if record["refusal"] or record["finish"] == "content_filter":
        return Reply(None, "refused")
    # Models wrap JSON in code fences, or think aloud before it.
    text = record["text"].rpartition("</think>")[2]
    try:
        return Reply(form.model_validate_json(text[text.find("{") : text.rfind("}") + 1]))
    except ValidationError:
        return Reply(
            None, "cut off" if record["finish"] == "length" else "invalid" if text.strip() else "empty"
        )
