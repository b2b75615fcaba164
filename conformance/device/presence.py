"""Whether this machine has a GPU."""

from tensorproof.conformance.worker.handle import Worker


def require_device(worker: Worker) -> None:
    """Raises `SetupError` if there is none."""
