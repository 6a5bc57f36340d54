"""HTTP requests within Wikimedia's robot policy, which is a fair way to treat any server."""

import threading
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from typing import Any
from urllib.parse import urljoin, urlsplit
from urllib.robotparser import RobotFileParser

import requests

from ctrlcic_lib.core.addresses import without_secrets
from ctrlcic_lib.core.errors import InputError

BYTES_PER_SECOND = 25_000_000 / 8
ATTEMPTS = 5
FIRST_WAIT_SECONDS = 5.0
LONGEST_WAIT_SECONDS = 900
LONGEST_DOWNLOAD_SECONDS = 300


class Refused(InputError):
    """The server answered with an error."""

    def __init__(self, url: str, status: int) -> None:
        super().__init__(f"{without_secrets(url)} answered with status {status}.")
        self.status = status


class Throttled(ConnectionError):
    """The server goes on asking us to wait, so every other request must stop too."""


class Client:
    """Threads may share one. When a server asks one of them to wait, all wait."""

    def __init__(self, contact: str, *, seconds_between: float = 0.0) -> None:
        if isinstance(contact, str) and without_secrets(contact) != contact:
            raise InputError("contact holds a password or token, which every server would get. Take it out.")
        is_address = isinstance(contact, str) and ("@" in contact or "://" in contact)
        if not is_address or not (contact.isascii() and contact.isprintable()):
            raise InputError(
                f"contact is {contact!r}. Give your e-mail address or home page, in ASCII: "
                "Wikimedia refuses robots that do not say who runs them."
            )
        self._agent = f"ctrlcic-bot/{version('ctrlcic')} ({contact.strip()}) requests/{requests.__version__}"
        self._seconds_between = seconds_between
        self._next_turn = 0.0
        self._lock = threading.Lock()
        self._local = threading.local()
        self._robots: dict[str, RobotFileParser] = {}

    def get(
        self,
        url: str,
        max_bytes: int,
        parameters: Mapping[str, Any] | None = None,
        is_thumbnail: bool = False,
    ) -> bytes:
        """Wikimedia also answers 429 for a thumbnail that it cannot render. That is a refusal of one address."""
        if not url.lower().startswith(("http://", "https://")):
            raise InputError(f"{without_secrets(url)!r:.200} is not an http or https address.")
        for attempt in range(ATTEMPTS):
            self._wait_for_turn()
            backoff = FIRST_WAIT_SECONDS * 2**attempt
            try:
                with self._session().get(url, params=parameters, stream=True, timeout=30) as response:
                    # MediaWiki reports an overloaded database with status 200.
                    is_lagged = response.headers.get("MediaWiki-API-Error") in ("maxlag", "ratelimited")
                    status = response.status_code
                    is_timed = "Retry-After" in response.headers
                    if (
                        is_lagged
                        or (status == 503 and is_timed)
                        or (status == 429 and (is_timed or not is_thumbnail))
                    ):
                        wait = _retry_after(response.headers.get("Retry-After", ""), backoff)
                        if wait > LONGEST_WAIT_SECONDS:
                            break
                        self._hold(wait)
                        if is_thumbnail and attempt == ATTEMPTS - 1:
                            raise Refused(url, status)
                    elif (status == 429 or status >= 500) and attempt == 0:
                        self._hold(backoff)
                    elif status != 200:
                        raise Refused(url, status)
                    else:
                        return self._body(response, max_bytes)
            except InputError:
                raise
            except (requests.RequestException, ValueError) as error:
                # Not chained, since a traceback would show the whole address.
                raise InputError(without_secrets(f"Cannot fetch {url} ({_cause(error)})")) from None
        raise Throttled(
            f"{urlsplit(url).hostname} asks us to slow down. Run this again later; it will resume."
        )

    def may_fetch(self, url: str) -> bool:
        """Whether the site's robots.txt allows it. A site without one allows everything."""
        try:
            address = urljoin(url, "/robots.txt")
        except ValueError:
            raise InputError(f"{without_secrets(url)!r:.200} is not an address.") from None
        if address not in self._robots:
            rules = RobotFileParser()
            try:
                rules.parse(self.get(address, 2**20).decode(errors="replace").splitlines())
            except InputError:
                rules.parse([])
            self._robots[address] = rules
        return self._robots[address].can_fetch(self._agent, url)

    def _session(self) -> requests.Session:
        if not hasattr(self._local, "session"):
            self._local.session = requests.Session()
            self._local.session.headers["User-Agent"] = self._agent
            self._local.session.max_redirects = 5
        return self._local.session

    def _body(self, response: requests.Response, max_bytes: int) -> bytes:
        address = without_secrets(response.url)
        too_large = InputError(f"{address} is over the limit of {max_bytes:,} bytes.")
        length = response.headers.get("Content-Length", "")
        if length.isdecimal() and int(length) > max_bytes:
            raise too_large
        body = bytearray()
        deadline = time.monotonic() + LONGEST_DOWNLOAD_SECONDS
        for piece in response.iter_content(2**16):
            body += piece
            if len(body) > max_bytes:
                raise too_large
            if time.monotonic() > deadline:
                raise InputError(f"{address} took over {LONGEST_DOWNLOAD_SECONDS} seconds.")
            with self._lock:  # All threads draw on one allowance.
                time.sleep(len(piece) / BYTES_PER_SECOND)
        return bytes(body)

    def _hold(self, seconds: float) -> None:
        with self._lock:
            self._next_turn = max(self._next_turn, time.monotonic() + seconds)

    def _wait_for_turn(self) -> None:
        while (wait := self._next_turn - time.monotonic()) > 0:
            time.sleep(wait)
        self._hold(self._seconds_between)


def _cause(error: Exception) -> str:
    """The parser's own words quote any piece of an address, and so of its password."""
    is_unparsed = isinstance(error, ValueError) and not isinstance(error, requests.exceptions.InvalidSchema)
    return "it is not a valid address" if is_unparsed else str(error)


def _retry_after(header: str, default: float) -> float:
    """The header holds seconds or a date."""
    if header.strip().isdecimal():
        return float(header)
    try:
        return parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError:
        return default
