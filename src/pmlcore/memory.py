"""How much memory this process may use."""

import os
import resource

from pmlcore import cgroups


def memory_bytes() -> int:
    """The memory of this machine, or what a container, Slurm or `ulimit` leaves of it."""
    most = min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), cgroups.memory_limit())
    for kind, counted in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            import psutil

            # These count addresses, of which the libraries alone reserve about a gigabyte.
            most = min(most, max(limit - getattr(psutil.Process().memory_info(), counted, 0), 0))
    return int(most)
