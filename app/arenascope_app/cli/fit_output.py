"""The answers of `fit`, as text and as JSON."""

from collections.abc import Sequence
from typing import Any

from arenascope import format_bytes
from arenascope_app.analysis.fitting import FitAnswer, FitTable
from arenascope_app.analysis.proof import Proof
from arenascope_app.analysis.traffic_fit import TrafficFit
from arenascope_app.cli import console, peak
from arenascope_app.cli.origin import origin_json
from arenascope_app.monitor.spec import format_spec


def say_answer(answer: FitAnswer, top: int) -> None:
    need, whose, budget = answer.leading, answer.origin.text, answer.budget.text
    if need is None:
        console.say(f"{answer.reason.removesuffix('.')} ({whose}).")
    else:
        names, sizes = " x ".join(answer.varied), answer.sizes_text(need)
        if answer.safe is None:
            console.say(f"{names} {sizes} fits in {budget}, but the smallest does not ({whose}).")
        elif answer.is_steady:
            console.say(
                f"The largest {names} in {budget} is {sizes}, limited by the {answer.limited_by} ({whose})."
            )
        else:
            console.say(f"Every {names} up to {sizes} fits in {budget} ({whose}).")
        for line in filter(None, (f"{peak.need_text(need)}.", answer.reason)):
            console.say(f"  {line}")
    for note in answer.remarks:
        console.say(f"  {note}")
    if need and need.plan:
        peak.say_step(need.plan, need.plan.peak_step, top)
    elif need:
        peak.say_parts(need)


def _figures(answer: FitAnswer, proof: Proof | None) -> dict[str, Any]:
    largest, safe = answer.largest, answer.safe
    return {
        "dimensions": dict(largest.dimensions if largest else answer.held),
        "largest": answer.value(largest),
        "safe_up_to": answer.value(safe),
        "safe_dimensions": safe and dict(safe.dimensions),
        "total_bytes": largest and largest.total_bytes,
        "upper_bound": bool(largest and largest.upper_bound),
        "limited_by": answer.limited_by,
        "next_value": answer.following and answer.following[answer.dimension],
        "reason": answer.reason,
        "proof": proof and _proof_json(proof),
        "without_make_fit": answer.unsliced and _figures(answer.unsliced, None),
    }


def _question(answer: FitAnswer) -> dict[str, Any]:
    return {**origin_json(answer.origin), "dimension": answer.dimension, "varied": answer.varied}


def answer_json(answer: FitAnswer, proof: Proof | None, top: int) -> dict[str, Any]:
    need = answer.largest
    return {
        **_question(answer),
        **_figures(answer, proof),
        "notes": answer.remarks,
        "mixed_bytes": answer.mixed_bytes,
        "plan": need and peak.need_json(need),
        "step": need and need.plan and peak.step_json(need.plan, need.plan.peak_step, top),
    }


def _proof_json(proof: Proof) -> dict[str, Any]:
    last = proof.last
    return {
        "adapter": proof.adapter,
        "ran": last.need is not None,
        "holds": proof.holds,
        "total_bytes": last.need and last.need.total_bytes,
        "next_refused": proof.next_refused,
    }


def say_table(table: FitTable) -> None:
    first = next((row for row in table.rows if row.largest), table.rows[0])
    names = " x ".join(first.varied)
    held = format_spec({name: size for name, size in first.held.items() if name != table.across})
    console.say(f"The largest {names} in {first.budget.text}{held and f' at {held}'} ({first.origin.text}):")
    columns: dict[str, list[object]] = {table.across: list(table.values)}
    if not all(row.is_steady for row in table.rows):
        columns["safe up to"] = [row.sizes_text(row.safe) for row in table.rows]
    columns["largest"] = [row.sizes_text(row.largest) for row in table.rows]
    if any(row.unsliced for row in table.rows):
        plain = (row.unsliced for row in table.rows)
        columns["unsliced"] = [row and row.sizes_text(row.leading) for row in plain]
    if table.token_budget is not None:
        columns["tokens"] = list(map(table.tokens, table.rows))
    columns["total"] = [row.leading and format_bytes(row.leading.total_bytes) for row in table.rows]
    columns["limited by"] = [f"the {row.limited_by}" for row in table.rows]
    rows = zip(*columns.values(), strict=True)
    console.say_table("", list(columns), rows, ">" * (len(columns) - 1) + "<")
    unfit = next((row.reason for row in table.rows if row.largest is None), "")
    if lines := [line for line in (table.token_text, unfit, *table.notes) if line]:
        console.say("\n" + "\n".join(lines))


def table_json(table: FitTable, proofs: Sequence[Proof | None]) -> dict[str, Any]:
    return {
        **_question(next((row for row in table.rows if row.largest), table.rows[0])),
        "table": [_figures(row, proof) for row, proof in zip(table.rows, proofs, strict=True)],
        "token_budget": table.token_budget,
        "notes": table.notes,
    }


def say_traffic(traffic: TrafficFit, name: str, top: int, *, apart: bool) -> None:
    if apart:
        console.say()
    console.say(
        f"{traffic.share_text} of {name} fits in {traffic.budget.text}: {traffic.fitting:,} of "
        f"{traffic.requests:,} requests ({traffic.origin.text})."
    )
    for note in traffic.notes:
        console.say(f"  {note}")
    misfits = traffic.misfits
    console.say_table(
        f"Shapes that do not fit ({min(top, len(misfits))} of {len(misfits):,})",
        ("total", "requests", "shape"),
        [(console.size(k.total_bytes), k.count, k.shapes) for k in misfits[:top]],
        ">><",
    )


def traffic_json(traffic: TrafficFit, top: int) -> dict[str, Any]:
    return {
        **origin_json(traffic.origin),
        "share": traffic.share,
        "requests": traffic.requests,
        "fitting": traffic.fitting,
        "refused": traffic.refused,
        "upper_bound": traffic.upper_bound,
        "needed_bytes": {str(percent): room for percent, room in traffic.takes.items()},
        "misfits": [
            {"shapes": kind.shapes, "requests": kind.count, "total_bytes": kind.total_bytes}
            for kind in traffic.misfits[:top]
        ],
        "notes": traffic.notes,
    }
