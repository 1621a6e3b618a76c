"""The command `python -m cairnckpt`. All else is done with the command `cairn`."""

import argparse
import importlib.util
import sys
from pathlib import Path

from ._reader import open
from .errors import CairnError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m cairnckpt", description="What the command cairn cannot do without PyTorch.")
    command = parser.add_subparsers(dest="command", required=True).add_parser(
        "import",
        help="add a PyTorch checkpoint to a store as its latest",
        description="Add a file of torch.save, or a directory of DCP, to a store as its latest checkpoint. No code that it names is "
        "run. The store's other checkpoints stay. If a job is alive on it, the import is refused.",
    )
    command.add_argument("path", metavar="PATH", type=Path, help="a file such as model.pt, or a directory with a .metadata file")
    command.add_argument("store", metavar="STORE", help="a directory, or a Blob or S3 URL")
    command.add_argument("--step", metavar="N", type=int, default=0, help="the new checkpoint's step (default: 0)")
    command.add_argument(
        "--force", action="store_true", help="go ahead even if a job is alive, which can then commit nothing more"
    )
    return parser


def _import(path: Path, store: str, step: int, force: bool) -> str:
    if importlib.util.find_spec("torch") is None:
        raise CairnError("an import needs PyTorch: pip install torch")
    from .torch._importing import describe_path

    values = describe_path(path.expanduser())
    if not values:
        raise CairnError(f"{path} holds no values")
    made = open(store)._import(values, step, force)
    return f"Imported {path} as {made.id} (step {made.step}): {made.bytes:,} bytes, stored in {made.stored_bytes:,}."


def main(argv: list[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        print(_import(args.path, args.store, args.step, args.force))
    except (CairnError, OSError, UnicodeError) as error:
        print(f"cairnckpt: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
