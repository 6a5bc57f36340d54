"""Handing a step of a notebook to several processes, one for each GPU. Run as a module, this is one of them."""

import json
import os
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any

from ctrlcic_lib.core import processes
from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.fingerprint import is_ours
from ctrlcic_lib.core.storage import write_text
from ctrlcic_lib.training.preparation import resolve_scorer
from ctrlcic_lib.workspace.config import check_params
from ctrlcic_lib.workspace.run import Run

_MODULE = "ctrlcic_lib.workspace.workers"


def delegate(run: Run, step: Callable[..., Any], *arguments: str) -> bool:
    """Have the run's workers call `step(run, *arguments)`. False where this process is to do the work itself."""
    if processes.is_worker() or run.params.processes * run.params.machines == 1:
        return False
    if run.scorer != run.params.scorer and not (
        is_ours(run.scorer) or run.scorer is resolve_scorer(run.params.scorer)
    ):
        raise InputError(
            "Workers cannot see a scorer from a notebook cell. Move it to a plugin, and name it as scorer."
        )
    job = run.folder / "checkpoints" / "job.json"
    call = {"module": step.__module__, "name": step.__name__, "arguments": arguments}
    write_text(job, json.dumps(call | {"parameters": run.params.model_dump(mode="json")}))
    command = [*_launcher(run), "-m", _MODULE, str(job)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as workers:
        last_lines: deque[str] = deque(maxlen=60)
        try:
            for line in workers.stdout or ():
                last_lines.append(line)
                print(line, end="", flush=True)
        except BaseException:
            workers.terminate()
            raise
    if workers.returncode:
        cause = next((line.strip() for line in last_lines if "Error: " in line), "Their output is above.")
        raise InputError(f"The workers of {step.__name__} failed. {cause}")
    job.unlink()
    return True


def _launcher(run: Run) -> list[str]:
    """What `accelerate launch` starts for GPUs. Called directly, it can start CPU processes too."""
    import torch

    count, machines = run.params.processes, run.params.machines
    if run.device.type != "cpu" and count > max(torch.cuda.device_count(), 1):
        raise InputError(f"processes is {count}, but this machine has fewer GPUs. Use one process for each.")
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={count}"]
    if machines == 1:
        return [*command, "--standalone", "--local-addr=127.0.0.1"]
    if "SLURM_JOB_ID" not in os.environ:
        raise InputError(f"machines is {machines}, which needs a Slurm allocation. See docs/cluster.md.")
    host = os.environ.get("MASTER_ADDR") or socket.gethostname()
    port = os.environ.get("MASTER_PORT", "29500")
    meeting = [f"--nnodes={machines}", "--rdzv-backend=c10d", f"--rdzv-endpoint={host}:{port}"]
    return ["srun", f"--nodes={machines}", f"--ntasks={machines}", "--ntasks-per-node=1", *command, *meeting]


def _work(job: Path) -> None:
    call = json.loads(job.read_bytes())
    run = Run(check_params(call["parameters"]))
    processes.join(on_cpu=run.device.type == "cpu")
    step = getattr(import_module(call["module"]), call["name"])
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere if processes.rank() else sys.stdout):
        step(run, *call["arguments"])
    processes.wait()


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
