"""The processes that carry out jobs, and what a job leaves when its process dies."""

import os
import signal

import pytest
from support import killed

from pmlcore.errors import PmlError
from pmlcore.pipeline import jobs, state
from pmlcore.pipeline.workers import EndedError, Workers

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*use of fork")]


def test_a_worker_serves_job_after_job_and_a_dead_one_is_replaced():
    (workers := Workers()).fork(2)
    first = workers.call(os.getpid)
    assert os.getpid() != first == workers.call(os.getpid)
    for _ in range(2):
        with pytest.raises(EndedError, match="3"):
            workers.call(os._exit, 3)
    assert workers.call(os.getpid) not in (first, os.getpid())


@pytest.mark.parametrize(
    ("number", "failures"),
    [
        (signal.SIGKILL, ["a/m failed: Its process ended with status -9. The machine may have"]),
        (signal.SIGTERM, []),
    ],
)
def test_a_killed_job_is_a_failure_unless_the_run_was_stopped(tmp_path, number, failures):
    (notes := tmp_path / state.HIDDEN / "a/m").mkdir(parents=True)
    outputs, params = {"receipt": str(notes / ".fit.done")}, {"number": number}
    jobs.start_workers(1, draws=False)
    with pytest.raises(PmlError):
        jobs.perform(killed, {}, outputs, params, [notes / "fit.log"], 1)
    assert [text[:66] for text in state.failures(tmp_path)] == failures
    assert not (notes / ".fit.done").exists()
