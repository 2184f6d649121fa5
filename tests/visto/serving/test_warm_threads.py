import sys
import threading
import weakref
from concurrent.futures import wait

import pytest

from tests.servers import eventually
from visto.serving.warm_threads import WarmThreads


def test_after_a_busy_moment_one_thread_does_the_work_again():
    threads, together = WarmThreads(3), threading.Barrier(3, timeout=30)

    def meet():
        together.wait()
        return threading.get_ident()

    assert len({job.result() for job in [threads.submit(meet) for _ in range(3)]}) == 3
    assert len({threads.submit(threading.get_ident).result() for _ in range(20)}) == 1


def test_jobs_wait_for_a_thread_in_order_and_a_cancelled_one_is_not_done():
    threads, go, done = WarmThreads(1), threading.Event(), []
    threads.submit(go.wait, timeout=30)
    jobs = [threads.submit(done.append, number) for number in range(4)]
    assert jobs[1].cancel()
    go.set()
    jobs[-1].result(30)
    assert done == [0, 2, 3]


def test_an_error_goes_to_its_caller_and_costs_no_thread():
    threads = WarmThreads(1)
    with pytest.raises(SystemExit, match="3"):
        threads.submit(sys.exit, 3).result(30)
    assert threads.submit(int, "11", base=2).result(30) == 3


def test_no_job_is_lost_when_many_threads_give_them():
    threads, givers = WarmThreads(2), WarmThreads(4)
    jobs = list(givers.map(lambda number: threads.submit(str, number), range(2000)))
    assert not wait(jobs, 30).not_done
    assert [job.result() for job in jobs] == [str(number) for number in range(2000)]


def test_an_answer_is_not_kept_during_the_next_job():
    threads, first, second = WarmThreads(1), threading.Event(), threading.Event()
    job = threads.submit(lambda: first.wait(30) and {"large"})
    threads.submit(second.wait, 30)
    first.set()
    answer = weakref.ref(job.result(30))
    del job
    eventually(lambda: answer() is None, timeout=10)
    second.set()
