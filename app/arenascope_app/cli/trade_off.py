"""What `scale --make-fit` says of one shape: memory against time."""

import argparse
from dataclasses import asdict

from arenascope import format_bytes
from arenascope_app.analysis.space import ShapeSpace
from arenascope_app.analysis.trade_off import timed, trade_off
from arenascope_app.analysis.trials import Bench
from arenascope_app.cli import console
from arenascope_app.cli.driving import serving
from arenascope_app.cli.origin import origin_json
from arenascope_app.monitor.requests import OpenModel, SessionOptions
from arenascope_app.monitor.spec import format_spec

_USUAL_POINTS = 10


def say_trade_off(space: ShapeSpace, options: argparse.Namespace) -> None:
    curve = console.last_of(trade_off(space), "Planning", _USUAL_POINTS, "budget")
    if options.measure:
        with serving(OpenModel(options.model, SessionOptions(curve.target), space.model)) as carry_out:
            curve = timed(curve, Bench(carry_out, curve.target, space.values or {}))
    if options.json:
        points = [{**asdict(deal), "measured_ratio": curve.measured_ratio(deal)} for deal in curve.deals]
        question = {"model": space.model.name, **origin_json(space.origin), "dimensions": curve.dimensions}
        console.say_json({**question, "trade_off": points, "notes": [curve.whose, curve.floor]})
        return
    shape = format_spec(curve.dimensions)
    console.say(f"{space.model.name}{shape and f' at {shape}'} ({curve.whose})")
    columns: dict[str, list[object]] = {
        "total": [format_bytes(deal.total_bytes) for deal in curve.deals],
        "predicted time": [f"{deal.predicted_ratio:.2f}x" for deal in curve.deals],
    }
    if options.measure:
        columns["measured"] = [ratio and f"{ratio:.2f}x" for ratio in map(curve.measured_ratio, curve.deals)]
        columns["ms"] = [deal.ms and f"{deal.ms:.2f}" for deal in curve.deals]
    columns["slices"] = [deal.most_slices or None for deal in curve.deals]
    columns["weights streamed"] = [console.size(deal.streamed_bytes or None) for deal in curve.deals]
    columns["tensors on the host"] = [console.size(deal.waiting_bytes or None) for deal in curve.deals]
    console.say_table("", list(columns), zip(*columns.values(), strict=True), ">" * len(columns))
    console.say(curve.floor)
