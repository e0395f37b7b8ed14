"""Worker processes on the loopback interface give the same bits as threads, even if one dies."""

import os
import signal
from multiprocessing import forkserver

import dask
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster

import pmlcore as pml


def two_workers(folder):
    """They are forked from one server, so that the libraries are imported once."""
    forkserver.set_forkserver_preload(["distributed", "dask.dataframe", "pmlcore.fitting"])
    forkserver.ensure_running()
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=folder,
        silence_logs=50,
    )


@pytest.mark.slow
def test_cluster_with_a_worker_killed_in_mid_scan(table, tmp_path, monkeypatch):
    monkeypatch.undo()  # Workers would not see a patched sample size.
    pieces, log, driver = np.array_split(np.arange(len(table)), 5), tmp_path / "reads", os.getpid()

    def read(number):
        """On a worker, the fifth read of the middle partition kills the process that makes it."""
        if os.getpid() != driver and number == 2:
            with log.open("a") as file:
                file.write(f"{os.getpid()}\n")
            if len(log.read_text().split()) == 5:
                os.kill(os.getpid(), signal.SIGKILL)
        return table.iloc[pieces[number]]

    frame = dd.from_map(read, range(5), meta=table.iloc[:0])
    options = {"formula": "paid ~ x + scale(z) + region", "data": frame, "seed": 1}
    threaded = pml.fit(**options, threads=1)
    forking = dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"})
    with forking, two_workers(tmp_path) as cluster, Client(cluster):
        survived = pml.fit(**options)
        readers = log.read_text().split()
        predicted = survived.predict_proba(frame).compute()

    assert 5 < len(readers) <= 13 and readers[4] not in readers[5:]
    assert np.array_equal(survived.draws["beta"], threaded.draws["beta"])
    assert survived.log_likelihood == threaded.log_likelihood
    assert survived.provenance.digest == threaded.provenance.digest
    assert predicted.equals(threaded.predict_proba(table))
