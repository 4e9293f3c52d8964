"""Copies between host arrays and device buffers, through a staging buffer of fixed size."""

import mmap
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from itertools import groupby
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from arenascope.cancellation import check_cancelled
from arenascope.ir.dtype import Array
from arenascope.ir.step import ALIGNMENT
from arenascope.units import MIB, ceil_div, round_up
from arenascope.vk.commands import Barrier, CommandBuffer, Move
from arenascope.vk.memory import Buffer, Ledger, Purpose
from arenascope.vk.stream import Stream

SLOT_BYTES = 2 * MIB
_SLOTS = 16
_THREADS = min(6, os.cpu_count() or 1)  # one thread copies at a fraction of the bus's speed
_SMALLEST_SHARE = 5 * MIB // 2  # copying less takes no longer than waking a thread

Key = TypeVar("Key")


class Span(NamedTuple, Generic[Key]):
    """All of the host array that `key` stands for, and its place on the device."""

    key: Key
    nbytes: int
    buffer: Buffer
    offset: int


class Piece(NamedTuple, Generic[Key]):
    """Part of a span: from `start` in its array, by way of `staged` in a slot."""

    key: Key
    start: int
    nbytes: int
    buffer: Buffer
    offset: int
    staged: int


def slot_loads(spans: Iterable[Span[Key]], most: int = SLOT_BYTES) -> Iterator[list[Piece[Key]]]:
    """Cut and gather spans into loads that fill one slot each, or so many bytes."""
    load: list[Piece[Key]] = []
    used = 0
    for key, nbytes, buffer, offset in spans:
        start = 0
        while start < nbytes:
            size = min(nbytes - start, most - used)
            load.append(Piece(key, start, size, buffer, offset + start, used))
            start += size
            used = round_up(used + size, ALIGNMENT)
            if used == most:
                yield load
                load, used = [], 0
    if load:
        yield load


def _room_for(spans: Iterable[Span[Key]]) -> int:
    return sum([round_up(span.nbytes, ALIGNMENT) for span in spans])


class Share(NamedTuple, Generic[Key]):
    """What one thread copies."""

    pieces: list[Piece[Key]]  # between the arrays and memory that the host maps
    moves: list[Move]  # from the staging buffer to the device, or back, in recorded commands


class Route(NamedTuple, Generic[Key]):
    """How a run's feeds reach the device, or its results the host."""

    shares: list[Share[Key]]
    loads: list[list[Piece[Key]]]  # through the ring, around the run's submits
    staged_bytes: int


class Transfers:
    """The staging buffer is a ring of slots: threads fill or empty some while the device copies others.

    What fits in it at once needs no ring, whose hand-overs between threads cost more than they would save.
    """

    def __init__(self, ledger: Ledger, stream: Stream, cleanup: ExitStack) -> None:
        self._stream = stream
        self.report_offset = _SLOTS * SLOT_BYTES  # a few bytes behind the slots, for the fault report
        self.staging = ledger.allocate(Purpose.STAGING, self.report_offset + ALIGNMENT)
        self._commands = [stream.command_buffer() for _ in range(_SLOTS)]
        self._last_submit = [0] * _SLOTS
        self._threads = cleanup.enter_context(ThreadPoolExecutor(_THREADS, "arenascope-copy"))

    def route(self, spans: Sequence[Span[Key]], *, to_device: bool) -> Route[Key]:
        mapped, far = ([span for span in spans if span.buffer.on_host == wanted] for wanted in (True, False))
        fits = _room_for(far) <= self.report_offset
        total = _room_for(direct := spans if fits else mapped)
        size = round_up(ceil_div(total, min(max(total // _SMALLEST_SHARE, 1), _THREADS)), ALIGNMENT)
        shares, used = [Share(pieces, []) for pieces in slot_loads(direct, size)], 0
        for pieces, moves in shares:
            for at, piece in enumerate(pieces):
                if not piece.buffer.on_host:
                    near, there = (self.staging, used), (piece.buffer, piece.offset)
                    moves.append((near, there, piece.nbytes) if to_device else (there, near, piece.nbytes))
                    pieces[at] = piece._replace(buffer=self.staging, offset=used)
                    used += round_up(piece.nbytes, ALIGNMENT)
        return Route(shares, [], used) if fits else Route(shares, list(slot_loads(far)), self.report_offset)

    def _fill(self, load: Sequence[Piece[Key]], array: Callable[[Key], Array], slot: int) -> None:
        for piece in load:
            self.staging.write(slot * SLOT_BYTES + piece.staged, array(piece.key), piece.start, piece.nbytes)

    def _empty(self, load: Sequence[Piece[Key]], array: Callable[[Key], Array], slot: int) -> None:
        for piece in load:
            self.staging.read(slot * SLOT_BYTES + piece.staged, array(piece.key), piece.start, piece.nbytes)

    def _record_upload(self, commands: CommandBuffer, load: Sequence[Piece[Key]], slot: int) -> None:
        for buffer, pieces in groupby(load, lambda piece: piece.buffer):
            commands.copy(
                self.staging, buffer, [(slot * SLOT_BYTES + p.staged, p.offset, p.nbytes) for p in pieces]
            )

    def _record_download(self, commands: CommandBuffer, load: Sequence[Piece[Key]], slot: int) -> None:
        for buffer, pieces in groupby(load, lambda piece: piece.buffer):
            commands.copy(
                buffer, self.staging, [(p.offset, slot * SLOT_BYTES + p.staged, p.nbytes) for p in pieces]
            )

    def upload(self, loads: Iterable[list[Piece[Key]]], array: Callable[[Key], Array]) -> None:
        """Returns when the arrays have been read and the last copy is submitted."""
        filling: deque[tuple[Future[None], list[Piece[Key]], int]] = deque()

        def submit_oldest() -> None:
            future, load, slot = filling[0]
            future.result()
            filling.popleft()
            self._submit(self._record_upload, load, slot)

        try:
            for index, load in enumerate(loads):
                check_cancelled()
                slot = index % _SLOTS
                self._stream.wait(self._last_submit[slot])
                filling.append((self._threads.submit(self._fill, load, array, slot), load, slot))
                if len(filling) > _THREADS:
                    submit_oldest()
            while filling:
                submit_oldest()
        finally:
            wait([future for future, _, _ in filling])  # no thread may outlast the mapping

    def download(self, loads: Sequence[list[Piece[int]]], arrays: Sequence[Array]) -> None:
        """Fill the `arrays` that the loads name, and no others, once all submitted work is done."""
        submits: list[int] = []
        emptying: list[Future[None]] = []
        try:
            for index, load in enumerate(loads):
                # Run ahead as far as slots are free, but leave the threads their latest ones.
                while len(submits) < min(len(loads), _SLOTS + max(0, index - _THREADS)):
                    ahead = len(submits)
                    if ahead >= _SLOTS:
                        emptying[ahead - _SLOTS].result()
                    submits.append(self._submit(self._record_download, loads[ahead], ahead % _SLOTS))
                if index == 0:
                    wait(self.touch([arrays[key] for key in {piece.key for each in loads for piece in each}]))
                check_cancelled()
                self._stream.wait(submits[index])
                emptying.append(self._threads.submit(self._empty, load, arrays.__getitem__, index % _SLOTS))
            for future in emptying:
                future.result()
        finally:
            wait(emptying)

    def copy_shares(
        self,
        copy: Callable[[Buffer, int, Array, int, int], None],
        route: Route[Key],
        array: Callable[[Key], Array],
        arrivals: Sequence[int] = (),
    ) -> None:
        """`copy` is `Buffer.write` or `Buffer.read`. `arrivals` has the submit that each share waits for."""

        def copy_share(share: Share[Key]) -> None:
            for piece in share.pieces:
                copy(piece.buffer, piece.offset, array(piece.key), piece.start, piece.nbytes)

        others: list[Future[None]] = []
        try:
            for index, share in enumerate(route.shares):
                if arrivals:
                    self._stream.wait(arrivals[index])
                if share is route.shares[-1]:
                    copy_share(share)
                else:
                    others.append(self._threads.submit(copy_share, share))
            for future in others:
                future.result()
        except BaseException:
            wait(others)  # no thread may outlast the mapping
            raise

    def between(self, moves: Iterable[Move]) -> None:
        """Make the moves, and wait for them."""

        def record(commands: CommandBuffer, _load: object, _slot: int) -> None:
            commands.move(moves)

        try:
            self._stream.wait(self._submit(record, [], 0))
        except BaseException:
            self._stream.drain()  # the caller frees one side at once
            raise

    def _submit(
        self,
        record: Callable[[CommandBuffer, Sequence[Piece[Key]], int], None],
        load: Sequence[Piece[Key]],
        slot: int,
    ) -> int:
        self._stream.wait(self._last_submit[slot])
        commands = self._commands[slot]
        commands.reset()
        commands.begin()
        commands.barrier(Barrier.ALL)
        record(commands, load, slot)
        commands.barrier(Barrier.HOST)
        commands.end()
        self._last_submit[slot] = self._stream.submit(commands)
        return self._last_submit[slot]

    def touch(self, arrays: Sequence[Array]) -> list[Future[None]]:
        """Take the page faults of new arrays, which cost more than the copy, while the device computes."""
        pages = [array.reshape(-1).view(np.uint8)[:: mmap.PAGESIZE] for array in arrays]

        def touch(share: int) -> None:
            for firsts in pages:
                firsts[len(firsts) * share // _THREADS : len(firsts) * (share + 1) // _THREADS] = 0

        return [self._threads.submit(touch, share) for share in range(_THREADS if arrays else 0)]
