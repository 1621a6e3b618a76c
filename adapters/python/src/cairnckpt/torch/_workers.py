"""Keeping a DataLoader's workers alive while the job stops."""

import multiprocessing
import os
import signal
import threading


def outlive_sigterm(worker_id: int = 0) -> None:
    """Is a worker_init_fn, after which a DataLoader's worker ignores SIGTERM unless its own trainer has sent it.

    torchrun and Slurm signal the workers too. If one dies, PyTorch raises in the training loop, before the last save is made.
    """
    trainer = multiprocessing.parent_process()
    if trainer is None:
        return

    def wait_for_trainer() -> None:
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != trainer.pid:
            pass
        os._exit(0)

    # A blocked signal is kept for the thread, which can see who has sent it. The threads that do not block it ignore it.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    threading.Thread(target=wait_for_trainer, name="cairn-sigterm", daemon=True).start()
