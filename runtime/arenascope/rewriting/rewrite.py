"""A model that is to be written for another runtime."""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from arenascope import loader
from arenascope.cancellation import brief_collections, cancellable, holding
from arenascope.errors import InputError
from arenascope.inputs.resolver import Resolver
from arenascope.ir.graph import Graph, Value
from arenascope.rewriting.last_token import with_last_token
from arenascope.rewriting.slicer import Slicer
from arenascope.slicing import Slicing


@dataclass(frozen=True, eq=False)
class Rewrite:
    """Made by `Model.rewrite`. `sliced` and `last_token` each start from the model as it is."""

    changes: tuple[str, ...]  # in words, at the shapes that were given
    is_least: bool  # a smaller share would save no more
    _file: loader.ModelFile = field(repr=False)
    _graph: Graph = field(repr=False)
    _slicer: Slicer = field(repr=False)
    _keeps_declarations: bool = field(repr=False)
    _inner: tuple[Value, ...] = field(repr=False, default=())
    _lock: threading.Lock = field(repr=False, default_factory=threading.Lock)

    @property
    def sources(self) -> tuple[Path, ...]:
        """The files that `save` reads."""
        return (*filter(None, [self._file.path]), *self._file.data_paths)

    def sliced(self, share: float, *, cancel: threading.Event | None = None) -> "Rewrite":
        """With Scans over slices, so that about this share of the tensors' peak is alive at once, if it can.

        The outputs are the same, at every size. What another runtime then holds is for a run to show.
        """
        with brief_collections, cancellable(cancel), holding(self._lock):
            graph, slicings, is_least = self._slicer.within(max(int(self._slicer.peak_bytes * share), 1))
            inner = tuple(self._slicer.declared(name) for each in slicings for name in each.stretch.results)
        changes = tuple(map(_described, slicings))
        return replace(self, changes=changes, is_least=is_least, _graph=graph, _inner=inner)

    def last_token(self, *, cancel: threading.Event | None = None) -> "Rewrite":
        """Outputs that widen each token, such as logits, are computed for the last one alone."""
        with brief_collections, cancellable(cancel), holding(self._lock):
            ground = self._slicer.ground
            graph, outputs = with_last_token(ground, self._slicer.draft("last_token", ground.survey.graph))
        changes = tuple(f"{name} has the last token alone" for name in outputs)
        return replace(self, changes=changes, _graph=graph, _inner=(), _keeps_declarations=False)

    def save(
        self, path: str | os.PathLike[str], *, cancel: threading.Event | None = None
    ) -> tuple[Path, ...]:
        """Writes it, has ONNX's checker read it, and gives the files. Near 2 GiB there is a data file too."""
        path = Path(path)
        with cancellable(cancel), holding(self._lock):
            graph = replace(self._graph, outputs=tuple(map(self._with_rank, self._graph.outputs)))
        files = (path, *[path.with_name(f"{path.name}.data")] * loader.needs_data_file(graph))
        for each in (each for each in files if each.exists()):
            if any(source.exists() and each.samefile(source) for source in self.sources):
                raise InputError(f"{each} is a file of the model itself. Write to another.")
        with cancellable(cancel):
            loader.save(self._file, graph, *files, inner=self._inner, keeps_shapes=self._keeps_declarations)
        return files

    def _with_rank(self, output: Value) -> Value:
        """The checker demands one."""
        if (output.dtype and output.shape is not None) or output.name not in self._slicer.ground.values:
            return output
        found = self._slicer.ground.values[output.name]
        return Value(output.name, found.dtype, output.shape or (None,) * len(found.shape))


def rewrite_of(file: loader.ModelFile, graph: Graph, resolver: Resolver, sizes: Mapping[str, int]) -> Rewrite:
    """`graph` is the file's, or has its batch freed."""
    slicer = Slicer(graph, file.opsets.get("ai.onnx", 0), resolver, sizes)
    return Rewrite((), False, file, graph, slicer, graph is file.graph)


def _described(slicing: Slicing) -> str:
    stretch, division = slicing
    name, nodes = stretch.results[-1], len(stretch.nodes)
    cut = stretch.cuts[name]
    share = f"{cut.extent - division.removed * cut.unit:,} of {cut.extent:,} along axis {cut.side.axis}"
    return f"{nodes:,} node{'s' * (nodes > 1)} up to {name} in {division.count:,} slices, each {share}"
