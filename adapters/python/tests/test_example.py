import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import cairnckpt

EXAMPLE = Path(__file__).parent.parent / "examples/fsdp2.py"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it finds torchrun's workers in /proc")


@contextlib.contextmanager
def torchrun(world, *args):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={world}", "--rdzv-backend=static"]
    command += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}", EXAMPLE, *args]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as launcher:
        try:
            yield launcher
        finally:
            kill(launcher)


def kill(launcher):
    if launcher.poll() is None:
        for worker in Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split():
            os.kill(int(worker), signal.SIGKILL)
        launcher.kill()
        launcher.wait()


def output(world, *args):
    with torchrun(world, *args) as launcher:
        printed = launcher.communicate(timeout=120)[0]
    assert launcher.returncode == 0
    return printed


def test_it_survives_a_kill_and_a_lost_node_and_then_another_world_size(store, spool, tmp_path):
    finished = output(2, tmp_path / "calm", tmp_path / "calm-spool", "--steps=40").splitlines()[-1]

    with torchrun(2, store, spool, "--steps=40", "--every=1000", "--step-time=0.1") as launcher:
        protected = next(step for line in launcher.stdout if (step := int(line.split()[-1])) > 0)
    assert cairnckpt.open(store).checkpoints() == []
    shutil.rmtree(spool / "node0")

    resumed = output(2, store, spool, "--steps=40")
    assert protected <= int(re.match(r"resumed from step (\d+)", resumed)[1]) < 40
    assert re.search(r"read 0 bytes from the spool, [1-9]\d* from peers", resumed)
    assert resumed.splitlines()[-1] == finished

    wider = output(3, store, spool, "--steps=45").splitlines()
    assert wider[0] == f"resumed from step 40 of 2 ranks, with the state {finished.split()[-1]}"
    assert wider[-1].startswith("finished at step 45")
