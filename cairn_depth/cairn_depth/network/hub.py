"""Weights from the Hugging Face hub, which a drone in a field cannot reach."""

import math
import threading
import time
from collections.abc import Sequence
from pathlib import Path


class HubError(Exception):
    """Its message is the cause, and `remedy` what to do; both are clauses."""

    def __init__(self, cause: str, remedy: str = "Check the connection"):
        super().__init__(cause)
        self.remedy = remedy


def cached(repository: str, names: Sequence[str]) -> Path | None:
    """The first of these files that has been fetched before. Makes no request."""
    from huggingface_hub import try_to_load_from_cache

    paths = (try_to_load_from_cache(repository, name) for name in names)
    try:
        return next((Path(path) for path in paths if isinstance(path, str)), None)
    except OSError as error:
        raise _unusable_cache(error) from error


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
        raise download.failure
    return download.path


class _Download(threading.Thread):
    """Can be left behind: the client retries for minutes, and no time limit covers a name look-up."""

    def __init__(self, repository: str, names: Sequence[str]):
        from huggingface_hub import file_download  # here, so that loading it is not taken for silence

        super().__init__(name="download", daemon=True)
        self._client, self._repository, self._names = file_download, repository, names
        self.answered = False
        self.path: Path | None = None
        self.failure = HubError(
            f"it holds none of {', '.join(names)}", "Name a repository with an ONNX model"
        )

    def run(self) -> None:
        try:
            if name := next(filter(self._exists, self._names), None):
                path = Path(self._client.hf_hub_download(self._repository, name))
                blob = path.resolve()
                for leftover in blob.parent.glob(f"{blob.name}.*.incomplete"):  # of downloads left behind
                    leftover.unlink(missing_ok=True)
                self.path = path
        except Exception as error:  # the client's HTTP library, and its errors, change between versions
            self.failure = _failure(error, self.answered)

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


def _failure(error: Exception, answered: bool) -> HubError:
    from huggingface_hub.errors import OfflineModeIsEnabled, RepositoryNotFoundError

    if isinstance(error, OfflineModeIsEnabled):
        return HubError("HF_HUB_OFFLINE is set", "Unset it")
    if isinstance(error, RepositoryNotFoundError):
        return HubError("the hub has no such repository that you may read", "Check the name and HF_TOKEN")
    if (response := getattr(error, "response", None)) is not None:
        return HubError(f"the hub refused with HTTP {response.status_code}", "Check HF_TOKEN and any proxy")
    if isinstance(error, OSError) and error.strerror and (answered or error.filename):
        return _unusable_cache(error)
    return HubError("the download broke off" if answered else "the hub cannot be reached")


def _unusable_cache(error: OSError) -> HubError:
    return HubError(f"the hub's cache cannot be used: {error.strerror}", "Set HF_HOME to another folder")
