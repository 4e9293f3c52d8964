from pathlib import Path

import pytest

from arenascope_app.monitor.snapshot_csv import export_csv
from support.histories import MIB, REFERENCE, simulate

PROFILES = Path(__file__).parents[1] / "data" / "ort"


@pytest.mark.parametrize(
    ("name", "verdict", "status"),
    [
        ("ort-settles.json", "no-leak", 0),
        ("ort-growing-shapes.json", "no-leak", 0),
        ("ort-leaks.json", "leak", 1),
    ],
)
def test_analyze_a_profile(cli, name, verdict, status):
    result = cli("analyze", PROFILES / name, "--json")
    assert (result.status, result.json["verdict"], result.json["runtime"]) == (
        status,
        verdict,
        "ONNX Runtime",
    )
    assert result.json["largest_nodes"][0]["name"] == "act1"
    assert "ONNX Runtime's figures" in cli("analyze", PROFILES / name).out


def test_undecided_is_no_failure_and_says_what_to_run(cli, tmp_path):
    export_csv(simulate([4]), tmp_path / "short.csv")
    result = cli("analyze", tmp_path / "short.csv")
    assert result.status == 0
    assert "Undecided" in result.out
    assert "Run 3 more times at batch=4" in result.out


def test_compare_pairs_runs_by_shapes(cli, tmp_path):
    a, b, pairs = (tmp_path / name for name in ("a.csv", "b.csv", "pairs.csv"))
    export_csv(simulate(REFERENCE), a)
    export_csv(simulate([262144, 4], constant_bytes=lambda _: 48), b)
    answer = cli("compare", a, b, "--json", "--csv", pairs).json
    assert answer["summary"]["constant_bytes"] == {"a": 16, "b": 64, "change": 48, "ratio": 4}
    assert answer["pairs"][0]["run"] == {"a": 1, "b": 2}
    assert answer["pairs"][0]["arena_bytes"]["change"] == 3 * MIB
    assert len(pairs.read_text().splitlines()) == 1 + len(REFERENCE)
    assert "matched by order" in cli("compare", a, PROFILES / "ort-leaks.json").out
