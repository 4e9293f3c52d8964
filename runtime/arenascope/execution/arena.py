"""The one range of device memory in which every plan of a session places its tensors."""

import threading
from contextlib import ExitStack

from arenascope.plan import arena_capacity
from arenascope.planning.kept import Cache
from arenascope.vk.device import Device
from arenascope.vk.memory import Buffer, Ledger, Purpose


class Arena:
    """Devices cap one allocation at 2 to 4 GiB, so it is a row of blocks, all full-sized but the last."""

    def __init__(self, ledger: Ledger, block_bytes: int, purpose: Purpose = Purpose.ARENA) -> None:
        self._purpose = purpose
        self.ledger = ledger
        self._block_bytes = block_bytes
        self._blocks: list[Buffer] = []
        self.capacity = 0
        self.epoch = 0  # addresses are good for as long as it stays the same

    def replace(self, required_bytes: int) -> None:
        """Frees first, so that old and new never have to fit together. After a failure it is empty."""
        self.free()
        capacity = arena_capacity(required_bytes)
        try:
            for start in range(0, capacity, self._block_bytes):
                self._blocks.append(
                    self.ledger.allocate(self._purpose, min(self._block_bytes, capacity - start))
                )
        except BaseException:
            self.free()
            raise
        self.capacity = capacity

    def free(self) -> None:
        self.capacity = 0
        self.epoch += bool(self._blocks)
        while self._blocks:
            self.ledger.free(self._blocks.pop())

    def locate(self, offset: int) -> tuple[Buffer, int]:
        block, inside = divmod(offset, self._block_bytes)
        return self._blocks[block], inside


class SharedArena(Arena):
    """It holds nothing between runs, so sessions can use it in turn. The last one to leave frees it."""

    def __init__(self, device: Device) -> None:
        super().__init__(Ledger(device), device.physical.adapter.max_allocation_bytes)
        self.device = device
        self.turn = threading.Lock()
        self._users: set[ExitStack] = set()
        self._joining = threading.RLock()  # a session may be collected at any moment

    def join(self, cleanup: ExitStack) -> None:
        with self._joining:
            self._users.add(cleanup)
        cleanup.callback(self._leave, cleanup)

    def _leave(self, cleanup: ExitStack) -> None:
        with self._joining:
            self._users.remove(cleanup)
            if not self._users:
                self.free()


class CacheArena(Arena):
    """It is apart from the other, so that its states stay where they are when that one grows or is shared."""

    def __init__(self, ledger: Ledger, block_bytes: int) -> None:
        super().__init__(ledger, block_bytes, Purpose.CACHE)
        self.layout = Cache()
        self.is_intact = True

    def lay_out(self, layout: Cache) -> None:
        if self.capacity != arena_capacity(layout.required_bytes):
            self.replace(layout.required_bytes)
        self.layout, self.is_intact = layout, True

    def free(self) -> None:
        if self._blocks or self.layout.slots:
            super().free()
            self.layout = Cache()
