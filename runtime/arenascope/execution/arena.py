"""The one range of device memory in which every plan of a session places its tensors."""

from arenascope.plan import arena_capacity
from arenascope.vk.memory import Buffer, Ledger, Purpose


class Arena:
    """Devices cap one allocation at 2 to 4 GiB, so it is a row of blocks, all full-sized but the last."""

    def __init__(self, ledger: Ledger, block_bytes: int, purpose: Purpose = Purpose.ARENA) -> None:
        self._purpose = purpose
        self._ledger = ledger
        self._block_bytes = block_bytes
        self._blocks: list[Buffer] = []
        self.capacity = 0

    def replace(self, required_bytes: int) -> None:
        """Frees first, so that old and new never have to fit together. After a failure it is empty."""
        self.free()
        capacity = arena_capacity(required_bytes)
        try:
            for start in range(0, capacity, self._block_bytes):
                self._blocks.append(
                    self._ledger.allocate(self._purpose, min(self._block_bytes, capacity - start))
                )
        except BaseException:
            self.free()
            raise
        self.capacity = capacity

    def free(self) -> None:
        self.capacity = 0
        while self._blocks:
            self._ledger.free(self._blocks.pop())

    def locate(self, offset: int) -> tuple[Buffer, int]:
        block, inside = divmod(offset, self._block_bytes)
        return self._blocks[block], inside
