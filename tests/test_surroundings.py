"""Full disks, pipes, kills, the limits of a container, and BLAS builds with a limit per thread."""

import os
import resource
import signal
import stat
import subprocess
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
import xarray as xr

import pmlcore as pml
from pmlcore import cgroups, parallel
from pmlcore.files import replacing
from pmlcore.io import write_csv
from pmlcore.io.partitions import as_partitions
from pmlcore.memory import memory_bytes

TABLE = pd.DataFrame({"x": [1, 2, 3, 4], "y": [1.0, 3, 2, 5]})


@contextmanager
def limited(kind, most):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (most, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


@pytest.fixture(scope="module")
def fit():
    return pml.fit("y ~ x", TABLE, seed=1, threads=1)


@pytest.mark.parametrize("room", [0, 3000, 40_000])
def test_a_full_disk_is_an_error_that_keeps_the_earlier_file(fit, tmp_path, room):
    fit.save(path := tmp_path / "fit.nc")
    before = path.read_bytes()
    with (
        pytest.raises(pml.DataError, match=r"Cannot write \S*/fit.nc: File too large"),
        limited(resource.RLIMIT_FSIZE, room),
        replacing(path) as scratch,
    ):
        fit.save(scratch)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_ctrl_c_is_not_lost_in_a_finalizer_while_saving(fit, tmp_path, monkeypatch):
    class Handle:
        def __del__(self):
            os.kill(os.getpid(), signal.SIGINT)
            threading.Event().wait(0.05)

    def to_netcdf(*_, **__):
        Handle()
        return b"image"

    monkeypatch.setattr(xr.DataTree, "to_netcdf", to_netcdf)
    with pytest.raises(KeyboardInterrupt):
        fit.save(tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())


def test_a_pipe_or_a_terminal_is_written_to_and_stays_what_it_is(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    master, terminal = os.openpty()
    (link := tmp_path / "link").symlink_to(os.ttyname(terminal))
    for path, end in ((pipe, reader), (link, master)):
        write_csv(TABLE.head(1), path)
        assert os.read(end, 4).startswith(b"x,y")
    assert stat.S_ISFIFO(pipe.stat().st_mode) and stat.S_ISCHR(link.stat().st_mode)
    for descriptor in (reader, master, terminal):
        os.close(descriptor)


def test_an_open_descriptor_is_added_to(tmp_path):
    (path := tmp_path / "log").write_text("earlier\n")
    with path.open("a") as file:
        write_csv(TABLE.head(1), f"/dev/fd/{file.fileno()}")
    assert path.read_text() == "earlier\nx,y\n1,1.0\n"


def test_what_a_killed_writer_left_is_cleared_but_not_a_live_ones(tmp_path):
    code = "import sys; from pmlcore.files import replacing\nwith replacing(sys.argv[1]): input(1)"
    (tmp_path / ".partial-notes").touch()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "a.csv"], **pipes) as writer:
        writer.stdout.read(1)
        write_csv(TABLE, tmp_path / "b.csv")
        assert len(list(tmp_path.glob(".partial-*.csv"))) == 1
        writer.kill()
    write_csv(TABLE, tmp_path / "b.csv")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".partial-notes", "b.csv"]


def test_full_standard_output_gives_one_message(tmp_path):
    with (tmp_path / "out").open("w") as out:
        ended = subprocess.run(
            [sys.executable, "-m", "pmlcore", "--version"],
            stdout=out,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
        )
    assert ended.stderr == "Error: Cannot write the output: File too large.\n"
    assert ended.returncode == 2


V2 = "30 1 0:2 {root} {top}/a\\040b rw - cgroup2 cgroup2 rw\n"
V1 = (
    "31 1 0:3 {root} {top}/memory rw shared:9 - cgroup cgroup rw,memory\n"
    "32 1 0:4 {root} {top}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
    "33 1 0:5 {root} {top}/cpuset rw - cgroup cgroup rw,cpuset\n"
)


@pytest.mark.parametrize(
    ("groups", "mounts", "root", "files", "expected"),
    [
        ("", "", "/", {}, (float("inf"),) * 2),
        ("0::/", V2, "/", {"a b/memory.max": "500", "a b/cpu.max": "150000 100000"}, (500, 1.5)),
        (
            "0::/job/step",
            V2,
            "/",
            {
                "a b/job/step/memory.max": "max",
                "a b/job/step/cpu.max": "max 100000",
                "a b/job/memory.max": "700",
                "a b/job/cpu.max": "200000 100000",
                "a b/other/memory.max": "1",
            },
            (700, 2),
        ),
        (
            "5:cpuset:/\n4:memory:/job/step\n3:cpu,cpuacct:/job\n0::/",
            V1 + V2,
            "/",
            {
                "memory/job/step/memory.limit_in_bytes": "9223372036854771712",
                "memory/job/memory.limit_in_bytes": "800",
                "cpu/cpu.cfs_quota_us": "-1",
                "cpu/cpu.cfs_period_us": "100000",
                "cpu/job/cpu.cfs_quota_us": "50000",
                "cpu/job/cpu.cfs_period_us": "100000",
            },
            (800, 0.5),
        ),
        (
            "4:memory:/docker/abc",
            V1,
            "/docker/abc",
            {"memory/memory.limit_in_bytes": "900"},
            (900, float("inf")),
        ),
    ],
    ids=["none", "container", "nested", "version 1", "version 1 in a container"],
)
def test_control_groups(tmp_path, groups, mounts, root, files, expected):
    files = files | {"cgroup": groups, "mountinfo": mounts.format(root=root, top=tmp_path)}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (cgroups.memory_limit(tmp_path), cgroups.cpu_limit(tmp_path)) == expected


def test_the_guards_and_the_threads_follow_the_control_groups(monkeypatch):
    monkeypatch.setattr(cgroups, "memory_limit", lambda: 50)
    monkeypatch.setattr(cgroups, "cpu_limit", lambda: 0.5)
    assert parallel.usable_cores() == 1
    with pytest.raises(pml.DataError, match="this process may use"):
        pml.fit("y ~ x", TABLE)


def test_ulimit_leaves_what_is_not_yet_reserved():
    with limited(resource.RLIMIT_AS, psutil.Process().memory_info().vms + 500_000_000):
        assert 400_000_000 < memory_bytes() < 600_000_000


class PerThreadBlas(threading.local):
    """As threadpoolctl finds an OpenMP build: each new thread starts with all the cores."""

    threads = 8

    def limit(self, limits, user_api):
        before, self.threads = self.threads, limits
        return SimpleNamespace(restore_original_limits=lambda: setattr(self, "threads", before))


def test_every_worker_keeps_blas_on_one_thread(monkeypatch):
    import dask.dataframe as dd

    blas, together = PerThreadBlas(), threading.Barrier(2, timeout=60)
    monkeypatch.setattr(parallel, "_controller", lambda: blas)

    def look(*_):
        together.wait()
        return blas.threads

    tasks = [SimpleNamespace(done=0, cancel=lambda: None)] * 2
    with parallel.serial_blas():
        assert parallel.map_threads(look, range(2), threads=2) == [1, 1]
        assert parallel.run_tasks(look, tasks, threads=2, steps=1) == [1, 1]
        assert as_partitions(dd.from_pandas(TABLE, npartitions=2)).scan(look, ["x"], 2) == 2
    assert blas.threads == 8
