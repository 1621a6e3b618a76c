"""Forks, signals, threads and the environment. Each function that takes a number runs in a process of its own."""

import ctypes
import http.server
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
import torch
from helpers import in_processes, save

import cairnckpt
from cairnckpt import Schedule, Transfer, errors
from cairnckpt.torch import Checkpointer, outlive_sigterm

NEVER = Schedule(every_steps=10**9)


def until_stop(checkpointer):
    for step in range(1, 3000):
        if (due := checkpointer.due(step)).stop:
            return due
        time.sleep(0.01)
    raise AssertionError("the job was not told to stop")


def test_a_forked_child_gets_an_error_and_harms_nothing(store, spool):
    def child():
        for use in (lambda: checkpointer.save(9, {"n": 1}), lambda: cairnckpt.open(store), checkpointer.close):
            with pytest.raises(errors.ForkedError):
                use()
        checkpointer.__exit__(None, None, None)

    with Checkpointer(store, spool) as checkpointer:
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        process.join(30)
        assert process.exitcode == 0
        assert [int(n) for n in torch.utils.data.DataLoader([1, 2], num_workers=2, multiprocessing_context="fork")] == [1, 2]
        checkpointer.wait(checkpointer.save(1, {"n": 1}))


def test_sigterm_stops_the_job_and_reaches_the_programs_handler(store, spool):
    heard = []
    before = signal.signal(signal.SIGTERM, handler := lambda *_: heard.append(1))
    try:
        with Checkpointer(store, spool, schedule=NEVER) as checkpointer:
            assert not checkpointer.due(0).stop
            os.kill(os.getpid(), signal.SIGTERM)
            due = until_stop(checkpointer)
            checkpointer.save(1, {"n": 1})
        assert due.save and due.interrupted and heard == [1]
        assert signal.getsignal(signal.SIGTERM) is handler and signal.set_wakeup_fd(-1) == -1
    finally:
        signal.signal(signal.SIGTERM, before)


def test_a_forked_child_dies_of_sigterm_and_does_not_stop_the_job(store, spool):
    with Checkpointer(store, spool, schedule=NEVER) as checkpointer:
        for _ in range(5):
            process = multiprocessing.get_context("fork").Process(target=time.sleep, args=(20,), daemon=True)
            process.start()
            process.terminate()
            process.join()
            assert process.exitcode == -signal.SIGTERM
        time.sleep(0.2)
        assert not any(checkpointer.due(step).stop for step in range(1, 20))


def test_an_error_after_a_signal_says_what_may_have_caused_it(store):
    with pytest.raises(ConnectionError, match="outlive_sigterm"), Checkpointer(store, schedule=NEVER):
        signal.raise_signal(signal.SIGTERM)
        raise ConnectionError


def signalled_as_a_group(_, store):
    os.setpgrp()  # The signal then reaches only this process and its own worker.
    batches = iter(
        torch.utils.data.DataLoader(range(3000), num_workers=1, worker_init_fn=outlive_sigterm, multiprocessing_context="fork")
    )
    with Checkpointer(store, schedule=NEVER) as checkpointer:
        next(batches)
        subprocess.run(["sh", "-c", f"kill -TERM -{os.getpid()}"], start_new_session=True, check=True)  # As a launcher does.
        until_stop(checkpointer)
        assert len([next(batches) for _ in range(20)]) == 20
        checkpointer.save(1, {"n": 1})
    (worker,) = batches._workers
    worker.terminate()
    worker.join(10)
    assert worker.exitcode == 0


def test_a_loaders_workers_outlive_a_signal_to_the_whole_group(store):
    assert in_processes(1, signalled_as_a_group, store) == [0]
    assert len(cairnckpt.open(store).checkpoints()) == 1


def stuck_loop(_, store, spool):
    checkpointer = Checkpointer(store, spool, schedule=Schedule(grace=2))
    checkpointer.save(1, {"n": 1}, local_only=True)

    def watch():
        time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)
        run, deadline = cairnckpt.open(store), time.monotonic() + 20
        while not run.checkpoints() and time.monotonic() < deadline:
            time.sleep(0.05)
        os._exit(0)

    threading.Thread(target=watch).start()
    libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(128)
    libc.pthread_mutex_lock(mutex)
    libc.pthread_mutex_lock(mutex)  # Like a collective, this never returns to the interpreter.


def test_sigterm_uploads_the_last_save_though_the_loop_is_stuck(store, spool):
    assert in_processes(1, stuck_loop, store, spool) == [0]
    assert [c.step for c in cairnckpt.open(store).checkpoints()] == [1]


def unscheduled(_, store):
    with Checkpointer(store):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(20)


def test_without_a_schedule_sigterm_kills(store):
    assert in_processes(1, unscheduled, store) == [-signal.SIGTERM]


def interrupted(_, store, spool):
    def interrupt(wait):
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()  # It runs only if the wait has released the GIL.
        with pytest.raises(KeyboardInterrupt):
            wait()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    interrupt(lambda: Checkpointer(store / "alone", rank=0, world=2, schedule=NEVER))
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    checkpointer = Checkpointer(store / "slow", spool, transfer=Transfer(bandwidth=1000, compression="off"))
    state = {"w": torch.randn(1 << 20)}
    checkpointer.save(1, state)
    interrupt(checkpointer.wait)
    interrupt(lambda: checkpointer.restore(state))
    interrupt(checkpointer.close)
    with Checkpointer(store / "slow", spool) as again:
        assert again.restore(state).step == 1


def test_waits_yield_to_ctrl_c_and_lose_no_save(store, spool):
    assert in_processes(1, interrupted, store, spool) == [0]


def test_a_program_that_forgets_to_close_commits_its_last_save(store, spool):
    program = """
import sys, torch, cairnckpt.torch
slow = cairnckpt.Transfer(bandwidth=8_000_000, compression="off")
cairnckpt.torch.Checkpointer(*sys.argv[1:], mode="borrow", transfer=slow).save(1, {"w": torch.ones(1 << 20)})
"""
    subprocess.run([sys.executable, "-c", program, store, spool], check=True)
    assert cairnckpt.open(store).snapshot().read("w").all()


def test_the_library_sees_the_environment_as_it_is_now(store, monkeypatch):
    keys = []

    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            keys.append(self.headers["Authorization"])
            self.send_error(403)

        def log_message(self, *_):
            pass

    save(store, {"n": 1})
    with monkeypatch.context() as changed, http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name, value in {"ACCESS_KEY_ID": "LATEKEY", "SECRET_ACCESS_KEY": "secret", "REGION": "us-east-1"}.items():
            changed.setenv("AWS_" + name, value)
        with pytest.raises(errors.DeniedError):
            cairnckpt.open(f"s3://bucket/run?endpoint=http://127.0.0.1:{server.server_port}")
        server.shutdown()
        assert "LATEKEY" in keys[0]
        changed.setenv("RANK", "5")
        with pytest.raises(errors.CairnError, match="RANK"):
            Checkpointer(store)
    save(store, {"n": 1})
