"""Several models on one card: what they need together, and what that leaves one of them."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from arenascope import InputError, Plan, format_bytes
from arenascope_app.analysis.budget import Budget
from arenascope_app.analysis.needs import MustMeasureError, Need, Origin
from arenascope_app.analysis.space import ShapeSpace
from arenascope_app.analysis.wording import listed

MAX_MODELS = 64

_MERGED = re.compile(r"(.*decoder_model)_merged(.*)")


def model_files(paths: Iterable[Path]) -> list[Path]:
    """A folder stands for its models. A merged decoder takes the place of the two that it was made of."""
    files: list[Path] = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        groups = (sorted(path.glob(pattern)) for pattern in ("*", "onnx/*", "*/*"))
        models = ([each for each in group if each.suffix.lower() == ".onnx"] for group in groups)
        if not (found := next(filter(None, models), [])):
            raise InputError(
                f"{path} is a folder with no .onnx file. Name a model, or the folder of an export."
            )
        halves = {
            each.with_name(name)
            for each in found
            if (match := _MERGED.fullmatch(each.name))
            for name in (match[1] + match[2], match[1].replace("_model", "_with_past_model") + match[2])
        }
        files += [each for each in found if each not in halves]
    if len(files) > MAX_MODELS:
        raise InputError(f"That is {len(files):,} models, and the limit is {MAX_MODELS}. Name fewer.")
    return files


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """The shortest end of each path that tells it from the others. One file twice gets a number."""
    parts = [(path.parent.resolve() / path.name).parts for path in paths]
    names: list[str] = []
    for own in parts:
        others = [each for each in parts if each != own]
        depth = next((n for n in range(1, len(own)) if all(o[-n:] != own[-n:] for o in others)), len(own))
        name, earlier = "/".join(own[-depth:]), parts[: len(names)].count(own)
        names.append(f"{name} ({earlier + 1})" if earlier else name)
    return names


@dataclass(frozen=True)
class Member:
    name: str
    space: ShapeSpace
    instances: int = 1


@dataclass(frozen=True)
class Together:
    members: tuple[Member, ...]
    needs: tuple[Need, ...]  # of one instance of each
    shared_total_bytes: int | None  # with one arena, in which they take turns
    why_unshared: str = ""

    @property
    def origin(self) -> Origin:
        return self.needs[0].origin

    @property
    def total_bytes(self) -> int:
        """With an arena each. On ONNX Runtime that is also a process each."""
        return sum(
            need.total_bytes * each.instances for each, need in zip(self.members, self.needs, strict=True)
        )

    @property
    def partial(self) -> bool:
        return any(need.partial for need in self.needs)

    @property
    def upper_bound(self) -> bool:
        return not self.partial and any(need.upper_bound for need in self.needs)

    def bytes_for(self, *, share_arena: bool) -> int:
        if not share_arena:
            return self.total_bytes
        if self.shared_total_bytes is None:
            raise MustMeasureError(self.why_unshared)
        return self.shared_total_bytes

    @property
    def bound(self) -> str:
        return "at least " if self.partial else "at most " if self.upper_bound else ""

    @property
    def text(self) -> str:
        """Such as `3 MiB with an arena each, or 2 MiB taking turns in one`."""
        text = f"{self.bound}{format_bytes(self.total_bytes)} with an arena each"
        if self.shared_total_bytes is None:
            return text
        return f"{text}, or {self.bound}{format_bytes(self.shared_total_bytes)} taking turns in one"


def together(members: Sequence[Member]) -> Together:
    needs = tuple(_named(each, each.space.need) for each in members)
    try:
        return Together(tuple(members), needs, _shared(members))
    except MustMeasureError as error:
        return Together(tuple(members), needs, None, str(error))


def beside(
    varied: Member, others: Sequence[Member], budget: Budget, *, share_arena: bool
) -> tuple[ShapeSpace, Budget]:
    """The question for a fit of one model, while the others keep their place."""
    if not others and varied.instances == 1:
        return varied.space, budget
    needs = [_named(each, each.space.need) for each in others]
    if partial := next((each for each, need in zip(others, needs, strict=True) if need.partial), None):
        raise MustMeasureError(f"What {partial.name} needs depends on the data, so it has no place to keep.")
    held = [need.own_bytes if share_arena else need.total_bytes for need in needs]
    reserved = sum(nbytes * each.instances for nbytes, each in zip(held, others, strict=True))
    budget = replace(budget, reserved=reserved)

    def cost(plan: Plan) -> int:
        if share_arena:
            return _shared([varied, *others], plan) - reserved
        own = varied.space.estimator.cost
        return (own(plan) if own else plan.total_bytes) * varied.instances

    space = varied.space.on(varied.space.target)
    space.room, space.cost = budget.room, cost if share_arena or varied.instances > 1 else None
    return space, budget


def company_text(varied: Member, others: Sequence[Member], *, share_arena: bool) -> str:
    """Such as `beside b.onnx and c.onnx, with an arena each`."""
    company = f"beside {listed([each.name for each in others])}" if others else ""
    instances = f"in {varied.instances:,} instances{' of each' * bool(others)}" * (varied.instances > 1)
    return ", ".join(
        filter(None, (company, instances, "in one arena" if share_arena else "with an arena each"))
    )


def _shared(members: Sequence[Member], first: Plan | None = None) -> int:
    plans = [first or members[0].space.plan(), *(each.space.plan() for each in members[1:])]
    parts = [(each.space.estimator, plan, each.instances) for each, plan in zip(members, plans, strict=True)]
    return members[0].space.estimator.shared_bytes(parts)


def _named(member: Member, work: Callable[[], Need]) -> Need:
    try:
        return work()
    except InputError as error:
        raise type(error)(f"{member.name}: {error}") from None
