"""PyTorch DCP's side of the recovery benchmark.

It reads the path of a Unix socket, listens there, and forks a rank for each
connection. A rank answers each order, a line of JSON, with an outcome; rank.go
defines both. The server ends with its input.

The ranks save to the same Blob server as Cairn's, through the same link. Each
saves its rows alone, which spares DCP the collective planning of a real job.
"""

import http.client
import io
import json
import os
import socketserver
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Generator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import urlsplit
from xml.etree import ElementTree

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.filesystem import FileSystem
from torch.distributed.checkpoint.staging import DefaultStager, StagingOptions

HOSTS = 4

Message = dict[str, Any]
Path = str | os.PathLike[str]


class BlobFiles(FileSystem):  # type: ignore[misc]
    """DCP's files as blobs. Each is written or read in one request."""

    def __init__(self, url: str) -> None:
        self.url = urlsplit(url)

    def request(self, method: str, name: Path, body: memoryview | None = None, query: str = "") -> bytes:
        path = f"{self.url.path}/{name}".rstrip("/")
        with closing(http.client.HTTPConnection(self.url.netloc)) as connection:
            connection.request(method, f"{path}?{self.url.query}{query}", body, {"x-ms-blob-type": "BlockBlob"})
            response = connection.getresponse()
            if response.status >= 300:
                raise OSError(f"{method} {name}: {response.status} {response.reason}")
            return response.read()

    def names(self) -> list[str]:
        listing = ElementTree.fromstring(self.request("GET", "", query="&restype=container&comp=list"))
        return [name.text or "" for name in listing.iter("Name")]

    @contextmanager
    def create_stream(self, path: Path, mode: str) -> Generator[io.IOBase]:
        if mode == "rb":
            yield io.BytesIO(self.request("GET", path))
            return
        stream = Upload()
        yield stream
        # A blob appears whole or not at all, so the metadata needs no temporary name.
        self.request("PUT", str(path).removesuffix(".tmp"), stream.getbuffer())

    def rename(self, path: Path, new_path: Path) -> None:
        pass

    def mkdir(self, path: Path) -> None:
        pass

    def exists(self, path: Path) -> bool:
        return False  # DCP asks only so as to replace a file, which a PUT does anyway.


class Upload(io.BytesIO):
    """A buffer that keeps its bytes when DCP closes it."""

    def close(self) -> None:
        pass


class Rank:
    """A trainer whose state at a step is the initial one, XORed with that step."""

    def __init__(self, order: Message) -> None:
        self.rank: int = order["place"]["Rank"]
        self.files = BlobFiles(order["place"]["Store"])
        self.step = 0
        self.saving: Future[Any] | None = None
        # Reused, so that a snapshot allocates nothing. The options need a GPU or a second process.
        self.stager = DefaultStager(StagingOptions(False, False, False, False))
        torch.manual_seed(self.rank)
        self.state = {"cursor": torch.zeros((), dtype=torch.int64)}
        self.bits = []
        for t in order["tensors"]:
            half = t["dtype"] == "BF16"
            self.state[t["name"]] = torch.randn(t["shape"]).to(torch.bfloat16 if half else torch.float32)
            self.bits.append(self.state[t["name"]].view(torch.int16 if half else torch.int32))
        self.initial = [bits.clone() for bits in self.bits]

    def obey(self, order: Message) -> Message:
        seconds = 0.0
        match order["do"]:
            case "resume":
                seconds = self.resume()
            case "check":
                self.check()
            case "save":
                seconds = self.save(order["step"])
        if self.saving and self.saving.done():
            self.saving.result()  # It raises the error of a save that failed.
            self.saving = None
        return {"Seconds": seconds, "Step": self.step, "Uploading": self.saving is not None}

    def latest(self, names: list[str]) -> int:
        """Returns the newest step that every rank has saved, or 0."""
        saved = Counter(int(name.split("/")[0]) for name in names if name.endswith(".metadata"))
        return max((step for step, ranks in saved.items() if ranks == HOSTS), default=0)

    def resume(self) -> float:
        start = time.perf_counter()
        self.step = self.latest(self.files.names())
        if self.step:
            reader = dcp.FileSystemReader(f"{self.step}/{self.rank}")
            reader.fs = self.files
            dcp.load(self.state, storage_reader=reader, no_dist=True)
        return time.perf_counter() - start

    def check(self) -> None:
        same = all(torch.equal(bits, initial ^ self.step) for bits, initial in zip(self.bits, self.initial, strict=True))
        if not same or self.state["cursor"] != self.step:
            raise ValueError(f"the state that was restored is not that of step {self.step}")

    def save(self, step: int) -> float:
        for bits in self.bits:
            bits ^= self.step ^ step
        self.step = step
        self.state["cursor"].fill_(step)
        start = time.perf_counter()
        writer = dcp.FileSystemWriter(f"{step}/{self.rank}", sync_files=False)
        writer.fs = self.files
        self.saving = dcp.async_save(self.state, storage_writer=writer, async_stager=self.stager, no_dist=True)
        stall = time.perf_counter() - start
        threading.Thread(target=self.prune).start()
        return stall

    def prune(self) -> None:
        """Deletes this rank's older saves, which the server holds in memory."""
        names = self.files.names()
        latest = self.latest(names)
        for name in names:
            step, rank, _ = name.split("/")
            if int(step) < latest and int(rank) == self.rank:
                self.files.request("DELETE", name)


class Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        namespace = json.loads(self.rfile.readline())
        if namespace:
            os.setns(os.open(f"/run/netns/{namespace}", os.O_RDONLY))
        self.reply(os.getpid())
        try:
            rank = Rank(json.loads(self.rfile.readline()))
            self.reply({})
            for line in self.rfile:
                self.reply(rank.obey(json.loads(line)))
        except BaseException:  # DCP's own errors are not Exceptions.
            self.reply({"Error": traceback.format_exc()})
            raise

    def reply(self, message: Message | int) -> None:
        self.wfile.write(json.dumps(message).encode() + b"\n")


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    request_queue_size = 64


def main() -> None:
    torch.set_num_threads(1)
    server = Server(json.loads(sys.stdin.readline()), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(json.dumps(True), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
