"""Runs collected tests in a fork, so that no trial pays for pytest's start or leaves anything to the next."""

import contextlib
import functools
import gc
import multiprocessing
import os
import signal
import tempfile
import time
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import coverage
from _pytest.runner import runtestprotocol
from django.conf import settings

from tests.mutants.changes import ROOT

FORKS = multiprocessing.get_context("fork")
# A mutant that waits for ever uses no processor time.
LONGEST_WAIT = 90
_caches = []


@dataclass
class Reach:
    """The lines that a test runs, by file, and the processor time that it takes."""

    lines: dict[str, set[int]]
    seconds: float


def warm_up(tests):
    """Load what Django loads at its first request, and forget what Visto has worked out."""
    for test, following in zip_longest(tests, tests[1:]):
        _require_a_pass(test, following)
    _caches.extend(each for each in gc.get_objects() if _is_our_cache(each))
    _clear_caches()
    gc.freeze()


def trace(tests, paths):
    """The `Reach` of each test. All must pass."""

    def job(tell):
        tracer = coverage.Coverage(data_file=None, config_file=False, include=[str(ROOT / p) for p in paths])
        tracer.set_option("run:disable_warnings", ["no-data-collected"])
        for test, following in zip_longest(tests, tests[1:]):
            _clear_caches()
            began = time.process_time()
            with tracer.collect():
                _require_a_pass(test, following)
            seconds, data = time.process_time() - began, tracer.get_data()
            lines = {
                str(Path(file).relative_to(ROOT)): set(data.lines(file)) for file in data.measured_files()
            }
            data.erase()
            tell((test.nodeid, Reach(lines, seconds)))

    reaches = dict(_in_a_fork(job))
    if len(reaches) < len(tests):
        raise RuntimeError(f"{tests[len(reaches)].nodeid} fails with nothing changed.")
    return reaches


def first_to_fail(tests, reaches, change=lambda: None):
    """The id of the first test that fails or hangs after the change, or None."""

    def job(tell):
        change()
        tell("changed")
        for test, following in zip_longest(tests, tests[1:]):
            # Processor time, so that a busy machine kills no mutant.
            signal.setitimer(signal.ITIMER_PROF, 3 + 4 * reaches[test.nodeid].seconds)
            if _failure(test, following):
                return
            tell("passed")

    told = list(_in_a_fork(job))
    if not told:
        raise RuntimeError("The change could not be made.")
    passed = told.count("passed")
    return tests[passed].nodeid if passed < len(tests) else None


def _in_a_fork(job):
    """What the job tells, until it ends or falls silent."""
    receiver, sender = FORKS.Pipe(duplex=False)
    with receiver, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        child = FORKS.Process(target=_alone, args=(job, sender, scratch))
        child.start()
        sender.close()
        try:
            with contextlib.suppress(EOFError):
                while receiver.poll(LONGEST_WAIT) and (told := receiver.recv()):
                    yield told
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.join()


def _alone(job, sender, scratch):
    os.setsid()
    tempfile.tempdir = scratch
    settings.DATA_DIR = Path(scratch)
    job(sender.send)
    sender.send(None)


def _failure(test, following):
    reports = runtestprotocol(test, log=False, nextitem=following)
    return next((report for report in reports if report.failed), None)


def _require_a_pass(test, following):
    if failure := _failure(test, following):
        raise RuntimeError(failure.longreprtext)


def _is_our_cache(thing):
    return type(thing) is functools._lru_cache_wrapper and thing.__module__.startswith(
        ("policies.", "agents.")
    )


def _clear_caches():
    for cache in _caches:
        cache.cache_clear()
