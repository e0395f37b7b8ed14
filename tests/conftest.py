import os
import random
import secrets
import signal
import sys
import warnings
from types import SimpleNamespace

import numpy.random.bit_generator
import pytest
from support import table_t

from pmlcore.cli import main

# Whatever asks for fresh entropy gets it from here, so that a failure can be repeated.
ENTROPY = random.Random(os.environ.get("PMLCORE_TEST_SEED", ""))
secrets.randbits = numpy.random.bit_generator.randbits = ENTROPY.getrandbits


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    ENTROPY.seed(os.environ.get("PMLCORE_TEST_SEED", "") + item.nodeid)


@pytest.fixture(autouse=True, scope="session")
def answer_ctrl_c():
    """A shell's background jobs start with SIGINT ignored, and some tests send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Calls `pmlcore` in this process, in a folder that holds t.csv."""
    monkeypatch.chdir(tmp_path)
    table_t().to_csv("t.csv", index=False)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["pmlcore", *arguments])
        with pytest.raises(SystemExit) as end, warnings.catch_warnings():
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=end.value.code, out=out, err=err)

    return command
