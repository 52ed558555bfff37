"""The walk through a file that MCAP and ROS 1 have in common."""

from abc import ABC, abstractmethod
from contextlib import suppress

from cairn_bringup.recordings.storage.blocks import DAMAGE, Block, Channel, Contents
from cairn_bringup.recordings.storage.written import Written


class ChunkedFile(ABC):
    """A chain of records, with an index after each chunk. Where it breaks, the next chunk is searched for."""

    def __init__(self, file: Written):
        self._file = file
        self._channels: dict[int, Channel] = {}  # loading a chunk adds those that it defines
        self._blocks: list[Block] = []
        self._cut_chunk: list[Block] = []  # one that runs past the file's end
        self._ended = False  # whether the walk has passed the last chunk of a closed file

    @abstractmethod
    def _survey(self, start: int) -> int:
        """Notes the record there, and returns where the next begins. Raises DAMAGE if it is not whole."""

    @abstractmethod
    def _next_chunk(self, start: int) -> int | None: ...

    def contents(self, start: int) -> Contents:
        whole = True
        while True:
            with suppress(*DAMAGE):  # the file's end is one
                while True:
                    start = self._survey(start)
            if self._ended:
                return self._counted(whole)
            whole = False
            if self._blocks:
                self._blocks[-1].runs = {}  # its index may be cut short
            if (found := self._next_chunk(start + 1)) is None:
                self._blocks += self._cut_chunk
                return self._counted(whole)
            start, self._cut_chunk = found, []

    def _counted(self, whole: bool) -> Contents:
        """Unpacks only the chunks that the indexes leave in doubt."""
        blocks, defined = self._blocks, self._channels.keys()
        used = {key for block in blocks for key in block.runs}
        for block in blocks:
            if not block.runs or not used <= defined:
                whole &= block.recount()
        return Contents(self._channels, blocks, whole and all(b.runs.keys() <= defined for b in blocks))
