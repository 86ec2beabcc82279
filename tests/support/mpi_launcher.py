"""Launches MPI processes on the loopback interface."""

import os
import subprocess
import sys
from pathlib import Path

BIN_DIRECTORY = Path(sys.executable).parent
_TIMEOUT_SECONDS = 300
_LOOPBACK_OPTIONS = ("-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo")
_LOOPBACK_ENVIRONMENT = {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
# A blocked process sleeps instead of polling, which frees its core for another process.
_OVERSUBSCRIBED_ENVIRONMENT = {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1"}


def run_mpi(process_count, *command, cwd=None):
    """Run `command` in `process_count` processes; return the CompletedProcess of mpiexec."""
    environment = os.environ | _LOOPBACK_ENVIRONMENT
    if process_count > os.process_cpu_count():
        environment |= _OVERSUBSCRIBED_ENVIRONMENT
    launcher = [BIN_DIRECTORY / "mpiexec", *_LOOPBACK_OPTIONS, "-n", str(process_count)]
    return subprocess.run(
        [*launcher, *map(str, command)],
        env=environment,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=_TIMEOUT_SECONDS,
    )
