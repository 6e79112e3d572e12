"""Riding out a remote failure that may pass: backoff with jitter, and a pause that all requests to a host share."""

from __future__ import annotations

import functools
import math
import random
import socket
import ssl
import time
from collections.abc import Callable, Hashable
from typing import TypeVar

from mediaio._errors import SourceError
from mediaio._io.waiting import Waiter
from mediaio._runtime.fork import PerProcess

T = TypeVar("T")

FEW_TRIES = 4
"""For a failure that is as likely to last as to pass."""
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_RETRY_AFTER = 0.1, 4.0, 300.0
_FIRST_CONTACT = 5.0  # seconds
_OVERLOADED = (429, 503)
_PASSING = (*_OVERLOADED, 408, 500, 502, 504)
_HUNG_UP = (ConnectionResetError, ConnectionAbortedError, BrokenPipeError, ssl.SSLEOFError)

# The global generator belongs to the caller, who may have seeded it, and alike on every rank.
_jitter = random.SystemRandom()


class Setback(Exception):
    """A failure that another try may not meet. Its text follows the source's name in a message."""

    def __init__(
        self, reason: str, *, tries: float = math.inf, seconds: float = math.inf, not_before: float = 0.0
    ) -> None:
        """It is final after so many `tries` or `seconds`."""
        super().__init__(reason)
        self.tries, self.seconds, self.not_before = tries, seconds, not_before

    def error(self, name: str) -> SourceError:
        return SourceError(f"{name}: {self}. Check the URL and the network, or try again.")


class RemoteHost:
    """What this process knows of a server. Threads share it without a lock, as a lost update costs one request."""

    def __init__(self) -> None:
        self._answered, self._refusals, self._reason = False, 0, ""
        self._paused_at = self._resume_at = 0.0

    def admit(self) -> float:
        """Before each request. Raises Setback while the host wants to be left alone, and otherwise returns the time."""
        if (now := time.monotonic()) < self._resume_at:
            raise Setback(self._reason, not_before=self._resume_at)
        return now

    def answered(self) -> None:
        self._answered, self._refusals = True, 0

    def unreachable(self, reason: str, cause: BaseException) -> Setback:
        """Without any sign of a server, the URL may as well be mistyped, which should not take a timeout to learn."""
        if self._answered or isinstance(cause, _HUNG_UP):
            return Setback(reason)
        if isinstance(cause, ssl.SSLError) or (isinstance(cause, socket.gaierror) and cause.errno != socket.EAI_AGAIN):
            return Setback(reason, tries=FEW_TRIES)
        return Setback(reason, seconds=_FIRST_CONTACT)

    def judge(self, status: int, reason: str, sent_at: float, waiter: Waiter, retry_after: float = 0.0) -> None:
        """Raise Setback if a status asks for another try."""
        if status not in _PASSING:
            return self.answered()
        now, pause = time.monotonic(), min(retry_after, _LONGEST_RETRY_AFTER)
        if status in _OVERLOADED and sent_at >= self._paused_at:  # Requests that were under way together count once.
            self._refusals, self._paused_at = self._refusals + 1, now
            pause = max(pause, _backoff(self._refusals, waiter.timeout))
        self._answered, self._reason, self._resume_at = True, reason, max(self._resume_at, now + pause)
        raise Setback(reason, not_before=self._resume_at)


_hosts: PerProcess[Callable[[Hashable], RemoteHost]] = PerProcess(
    lambda: functools.lru_cache(1024)(lambda _: RemoteHost())
)


def host_named(name: Hashable) -> RemoteHost:
    return _hosts.get()(name)


def _backoff(failures: int, timeout: float | None) -> float:
    longest = min(_LONGEST_PAUSE, (timeout or math.inf) / 8)
    return min(_FIRST_PAUSE * (1 << min(failures - 1, 16)), longest) * _jitter.uniform(0.5, 1)


def persist(attempt: Callable[[], T], waiter: Waiter) -> T:
    """Try until there is no Setback, or the waiter's timeout has passed. It sleeps, so call it through the waiter."""
    began, failures, doubtful = time.monotonic(), 0, 0
    deadline = began + (waiter.timeout or math.inf)
    while True:
        try:
            return attempt()
        except Setback as setback:
            failures, doubtful, waiter.setback = failures + 1, doubtful + (setback.tries < math.inf), str(setback)
            left = began + setback.seconds - time.monotonic()
            final = setback.error(waiter.name) if doubtful >= setback.tries or left <= 0 else None
            paused = setback.not_before - time.monotonic()
        # Raised out here so that the cause, which may quote the URL, is not chained to it.
        if final is not None:
            raise final
        if paused > 0:  # Those who have waited don't all come back at once.
            pause = paused + _jitter.uniform(0, min(paused / 4, 1))
        else:  # A server may close an idle connection at any time, so the second try comes at once.
            pause = _backoff(failures - 1, waiter.timeout) if failures > 1 else 0
        waiter.sleep(min(pause, left, deadline - time.monotonic()))
        if time.monotonic() >= deadline:
            raise waiter.timed_out()
