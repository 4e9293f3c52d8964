import pytest

from support import roomy_models
from support.roomy_models import MIB


@pytest.fixture
def write(tmp_path):
    def write(make):
        (path := tmp_path / f"{make.__name__}.onnx").write_bytes(make())
        return path

    return write


def test_plan_and_run_agree(cli, write):
    flags = (write(roomy_models.heavy), "--shape", "tokens=1500", "--make-fit")
    plan = cli("plan", *flags, "--budget", "4MiB", "--json")
    ran = cli("run", *flags, "--memory-limit", "4MiB", "--csv", "-")
    assert (plan.status, ran.status, plan.json["make_fit"], ran.column("make_fit")[-1]) == (
        0,
        0,
        True,
        "true",
    )
    assert plan.json["total_bytes"] <= 4 * MIB and plan.json["slices"] and plan.json["streamed_bytes"]
    for name in ("constant_bytes", "arena_bytes", "required_bytes", "streamed_bytes", "waiting_bytes"):
        assert int(ran.column(name)[-1]) == plan.json[name]


def test_a_budget_below_the_floor_names_the_floor(cli, write):
    flags = ("plan", write(roomy_models.entangled), "--shape", "rows=1024", "--budget", "2MiB")
    assert "--make-fit" in cli(*flags).err
    outcome = cli(*flags, "--make-fit", "--json")
    assert outcome.status == 1 and outcome.json["floor_node"]
    assert f"The floor is {outcome.json['total_bytes'] // MIB} MiB" in outcome.err


def test_fit_answers_with_and_without_and_proves_it(cli, write):
    flags = ("fit", write(roomy_models.entangled), "--budget", "8MiB", "--vary", "rows", "--json")
    plain, fitted = cli(*flags).json, cli(*flags, "--make-fit", "--prove").json
    assert fitted["largest"] > plain["largest"] == fitted["without_make_fit"]["largest"]
    assert fitted["proof"]["holds"] and fitted["proof"]["next_refused"]


def test_traffic_that_is_too_large_fits_in_slices(cli, write, tmp_path):
    (traffic := tmp_path / "traffic.csv").write_text("rows\n10\n4000\n")
    flags = ("fit", write(roomy_models.widening), "--budget", "4MiB", "--shapes", traffic, "--json")
    assert [cli(*flags, *more).json["traffic"]["share"] for more in ((), ["--make-fit"])] == [0.5, 1]


def test_scale_keeps_each_size_within_the_budget(cli, write):
    flags = ("--vary", "rows=100,1000,10000", "--budget", "4MiB", "--make-fit", "--json")
    points = cli("scale", write(roomy_models.widening), *flags).json["points"]
    assert [point["total_bytes"] <= 4 * MIB for point in points] == [True] * 3


def test_scale_trades_memory_for_time(cli, write):
    flags = ("--shape", "rows=1024", "--make-fit", "--measure")
    points = cli("scale", write(roomy_models.widening), *flags, "--json").json["trade_off"]
    totals, ratios = ([point[key] for point in points] for key in ("total_bytes", "predicted_ratio"))
    assert totals == sorted(set(totals), reverse=True) and totals[-1] <= 2 * MIB < 8 * MIB < totals[0]
    assert ratios == sorted(ratios) and points[0]["measured_ratio"] == 1 and points[1]["ms"] > 0


def test_weights_that_move_are_no_leak(cli, write):
    shapes = [word for tokens in (4, 1500, 4, 2500) for word in ("--shape", f"tokens={tokens}")]
    flags = ("--memory-limit", "13MiB", "--make-fit", "--repeat", 2, "--soak", 12, "--json")
    answer = cli("run", write(roomy_models.heavy), *shapes, *flags).json
    assert len({row["streamed_bytes"] for row in answer["snapshots"]}) > 1
    assert answer["verdict"] == "no-leak"
    assert not [row for row in answer["snapshots"] if "unexplained" in (row["label"] or "")]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["plan", "--make-fit"], "add --budget"),
        (["scale", "--make-fit", "--vary", "rows"], "add --budget"),
        (["scale"], "--vary DIM"),
        (["run", "--make-fit", "--runtime", "onnxruntime"], "arenascope shrink"),
    ],
)
def test_misuse_says_the_way_out(cli, write, flags, words):
    outcome = cli(flags[0], write(roomy_models.widening), *flags[1:])
    assert outcome.status == 2 and words in outcome.err
