"""One chunk runs, and at most one waits."""

from freespeed.motion.chunk import Chunk, Fate

REPLACED = "a newer chunk replaced it"


class Queue:
    """The chunks that have yet to end."""

    def __init__(self) -> None:
        self.running: Chunk | None = None
        """The one that is under way, or the next to start."""
        self.waiting: Chunk | None = None

    def __len__(self) -> int:
        return (self.running is not None) + (self.waiting is not None)

    def put(self, chunk: Chunk) -> bool:
        """Run `chunk` next. Returns whether it replaced a waiting one."""
        replaced = self.drop_waiting(REPLACED)
        if self.running:
            self.waiting = chunk
        else:
            self.running = chunk
        return replaced

    def finish(self) -> None:
        """The running chunk has ended, and the waiting one takes its place."""
        if self.running:
            self.running.fate = Fate.DONE
        self.running, self.waiting = self.waiting, None

    def drop_waiting(self, why: str) -> bool:
        """Discard the waiting chunk. Returns whether there was one."""
        waiting, self.waiting = self.waiting, None
        if waiting:
            waiting.discard(why)
        return waiting is not None

    def clear(self, why: str) -> None:
        """Discard both."""
        self.drop_waiting(why)
        if self.running:
            self.running.discard(why)
        self.running = None
