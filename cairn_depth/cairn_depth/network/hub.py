"""Weights from the Hugging Face hub, which a drone in a field cannot reach."""

import math
import threading
import time
from collections.abc import Sequence
from pathlib import Path


class HubError(Exception):
    """Its message is the cause, as a clause."""


def cached(repository: str, names: Sequence[str]) -> Path | None:
    """The first of these files that has been fetched before. Makes no request."""
    from huggingface_hub import try_to_load_from_cache

    paths = (try_to_load_from_cache(repository, name) for name in names)
    return next((Path(path) for path in paths if isinstance(path, str)), None)


def fetch(
    repository: str,
    names: Sequence[str],
    answer_s: float,
    wait_s: float = math.inf,
    shown: bool = False,
) -> Path:
    """The first of these files that the repository has. The hub has `answer_s` to answer at all.

    A download that outlasts `wait_s` goes on unseen while the process lives, and so may serve the next run.
    """
    from huggingface_hub.utils import disable_progress_bars

    if not shown:
        disable_progress_bars()
    download, began_s = _Download(repository, names), time.monotonic()
    download.start()
    while download.is_alive():
        waited_s = time.monotonic() - began_s
        if waited_s > answer_s and not download.answered:
            raise HubError(f"the hub did not answer within {answer_s:g} s")
        if waited_s > wait_s:
            raise HubError(f"the download took more than {wait_s:g} s")
        download.join(0.05)
    if not download.path:
        raise HubError(download.failure)
    return download.path


class _Download(threading.Thread):
    """Can be left behind: the client retries for minutes, and no time limit covers a name look-up."""

    def __init__(self, repository: str, names: Sequence[str]):
        from huggingface_hub import file_download  # here, so that loading it is not taken for silence

        super().__init__(name="download", daemon=True)
        self._client, self._repository, self._names = file_download, repository, names
        self.answered = False
        self.path: Path | None = None
        self.failure = f"it holds none of {', '.join(names)}"

    def run(self) -> None:
        try:
            if name := next(filter(self._exists, self._names), None):
                path = Path(self._client.hf_hub_download(self._repository, name))
                blob = path.resolve()
                for leftover in blob.parent.glob(f"{blob.name}.*.incomplete"):  # of downloads left behind
                    leftover.unlink(missing_ok=True)
                self.path = path
        except Exception as error:  # the client's HTTP library, and its errors, change between versions
            self.failure = _cause(error, self.answered)

    def _exists(self, name: str) -> bool:
        """Unlike a download, this asks once, and so fails at once where there is no network."""
        from huggingface_hub.errors import EntryNotFoundError

        try:
            self._client.get_hf_file_metadata(self._client.hf_hub_url(self._repository, name))
        except EntryNotFoundError:
            self.answered = True
            return False
        self.answered = True
        return True


def _cause(error: Exception, answered: bool) -> str:
    from huggingface_hub.errors import OfflineModeIsEnabled, RepositoryNotFoundError

    if isinstance(error, OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set"
    if isinstance(error, RepositoryNotFoundError):
        return "the hub has no such repository that you may read"
    if (response := getattr(error, "response", None)) is not None:
        return f"the hub refused with HTTP {response.status_code}"
    if not answered:
        return "the hub cannot be reached"
    if isinstance(error, OSError) and error.strerror:
        return f"the download failed: {error.strerror}"
    return "the download broke off"
