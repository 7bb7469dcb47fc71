"""The bindings to `gale:platform`, which exist only in a sandbox."""

# mypy: disable-error-code="import-not-found"

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn, ParamSpec, Protocol, TypeVar

from gale import errors

__all__ = [
    "Err",
    "blobs",
    "call",
    "datastore",
    "fetch",
    "images",
    "job_runner",
    "job_task",
    "jobs",
    "log",
    "mail",
    "memcache",
    "request_stream",
    "response_stream",
    "tables",
    "tasks",
    "to_error",
    "users",
]


class _Absent:
    """Lets a test import the app's modules, though it cannot call a service."""

    def __getattr__(self, name: str) -> "_Absent":
        return self

    def __call__(self, *arguments: object, **named: object) -> NoReturn:
        raise errors.UnavailableError("the services exist only in a sandbox; reach the app through gale.testing")


if TYPE_CHECKING or sys.platform == "wasi":
    from componentize_py_types import Err
    from wit_world.exports import job_runner
    from wit_world.imports import (
        blobs,
        datastore,
        fetch,
        images,
        job_task,
        jobs,
        log,
        mail,
        memcache,
        request_stream,
        response_stream,
        tables,
        tasks,
        users,
    )
else:
    Err = type("Err", (Exception,), {})
    blobs = datastore = fetch = images = job_runner = job_task = jobs = log = mail = memcache = _Absent()
    request_stream = response_stream = tables = tasks = users = _Absent()

P = ParamSpec("P")
T = TypeVar("T")

_ERRORS: dict[str, type[errors.Error]] = {
    "ALREADY_EXISTS": errors.AlreadyExistsError,
    "BAD_ADDRESS": errors.BadAddressError,
    "BAD_IMAGE": errors.BadImageError,
    "CONTENDED": errors.ContendedError,
    "INVALID": errors.InvalidError,
    "INVALID_CURSOR": errors.InvalidCursorError,
    "NEEDS_INDEX": errors.NeedIndexError,
    "NOT_ALLOWED": errors.NotAllowedError,
    "NOT_FOUND": errors.NotFoundError,
    "OUTCOME_UNKNOWN": errors.OutcomeUnknownError,
    "OVER_QUOTA": errors.OverQuotaError,
    "TIMED_OUT": errors.DeadlineExceededError,
    "TOO_LARGE": errors.TooLargeError,
    "UNAVAILABLE": errors.UnavailableError,
    "UPSTREAM": errors.UnavailableError,
}


class _Code(Protocol):
    @property
    def name(self) -> str: ...


class _Failure(Protocol):
    @property
    def code(self) -> _Code: ...

    @property
    def message(self) -> str: ...


def to_error(failure: _Failure) -> errors.Error:
    return _ERRORS.get(failure.code.name, errors.Error)(failure.message)


def call(function: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
    try:
        return function(*arguments, **named)
    except Err as error:
        raise to_error(error.value) from None
