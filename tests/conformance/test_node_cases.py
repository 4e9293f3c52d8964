"""Every ONNX node case gives the right answer, or is refused for a reason listed here."""

import re

import numpy as np
import pytest

import arenascope
from support.node_cases import node_cases
from support.oracle import assert_same

# As docs/operators.md gives them: of the cases of plain types, and of the others.
PASSES = {True: 1832, False: 171}

# The cases that are refused: the pattern of their names, what the error says, and why. All others must pass.
REFUSED = [
    ("image_decoder_.*", "ImageDecoder", "decoding image files is work for the host"),
    ("ai_onnx_ml_tree_ensemble_set_membership", "TreeEnsemble", "decision trees are not supported"),
    (
        "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
        "disagree",
        "the case counts taps beyond the padding, and ONNX Runtime does not",
    ),
    ("ai_onnx_ml_tree_ensemble_single_tree", "TreeEnsemble", "decision trees are not supported"),
    ("ai_onnx_ml_label_encoder_.*|string_.*|strnormalizer_.*|regex_.*|equal_string.*", "string", "text"),
    (
        "cast.*_(FLOAT8|FLOAT4|U?INT2).*|(de)?quantizelinear_(e4m3fn.*|e5m2|u?int2|float4e2m1)",
        "type (float8|float4|u?int2).* is not supported",
        "no kernel reads these types",
    ),
    (
        "identity_(sequence|opt)|if_(seq|opt)|loop1[36]_seq.*|sequence_(map|insert)_.*|split_to_sequence_.*"
        "|optional_get_element_(optional_.*|sequence)|optional_has_element_(tensor|optional|empty_optional)_input",
        "sequence|[oO]ptional",
        "a session takes and gives tensors only",
    ),
    (
        r"geglu_double.*|logcumsumexp_axis_-?\d|mod_.*float64.*|reduce_log_sum_exp_.*keepdims_(example|random)",
        "float64",
        "these operators have no float64 kernel",
    ),
]


def refusal_for(case):
    return next((message for names, message, _ in REFUSED if re.fullmatch(names, case.name)), None)


def check_bernoulli(feeds, outputs):
    """Enough draws to compare with the probabilities are made in tests of the operator itself."""
    (chances,), (drawn,) = feeds.values(), outputs.values()
    assert np.isin(drawn, (0, 1)).all()
    assert abs(drawn.sum() - chances.sum()) < 4 * np.sqrt((chances * (1 - chances)).sum())


def check_dropout(feeds, outputs):
    (x, ratio, _), (y, *mask) = feeds.values(), outputs.values()
    kept = mask[0] if mask else y != 0
    np.testing.assert_allclose(y, np.where(kept, x / (1 - ratio), 0), rtol=1e-5)
    assert abs((~kept).sum() - ratio * x.size) < 4 * np.sqrt(x.size * ratio * (1 - ratio))


# These record numpy's random stream, which ONNX does not prescribe. They are held to what it does prescribe,
# and do not count as passes.
RANDOM = {"bernoulli.*": check_bernoulli, "training_dropout(_default)?(_mask)?": check_dropout}


def random_check_for(case):
    return next((check for names, check in RANDOM.items() if re.fullmatch(names, case.name)), None)


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        cases = node_cases(metafunc.config)
        metafunc.parametrize("case", cases, ids=[case.name for case in cases])


def run_and_compare(case):
    with arenascope.Session(arenascope.load(case.model)) as session:
        for feeds, wanted in case.runs:
            outputs = session.run(feeds)
            assert list(outputs) == list(wanted)
            if check := random_check_for(case):
                assert [(a.dtype, a.shape) for a in outputs.values()] == [
                    (a.dtype, a.shape) for a in wanted.values()
                ]
                check(feeds, outputs)
                continue
            for name, want in wanted.items():
                if want.dtype.name in ("int4", "uint4"):  # on the host they take a byte each
                    want = want.astype(want.dtype.name.replace("4", "8"))
                if re.match("cast(like)?_FLOAT(16)?_to_U?INT4", case.name):
                    # ONNX leaves the cast of a value that is out of range undefined.
                    defined = np.trunc(feeds["input"]) == want
                    assert defined.sum() == 16
                    want = np.where(defined, want, outputs[name])
                if want.dtype.name == "bfloat16":  # it has eight bits of precision
                    assert outputs[name].dtype == want.dtype
                    np.testing.assert_allclose(outputs[name].astype("f"), want.astype("f"), 2**-6, 2**-8)
                    continue
                rtol, atol = (4e-3, 2e-3) if want.dtype == np.float16 else (0, 1e-5)
                tolerances = (
                    {"rtol": max(case.rtol, rtol), "atol": max(case.atol, atol)}
                    if want.dtype.kind == "f"
                    else {}
                )
                assert_same({name: outputs[name]}, {name: want}, **tolerances)


def test_it_passes_unless_listed_as_refused(case):
    if message := refusal_for(case):
        with pytest.raises(arenascope.ModelError, match=message):
            run_and_compare(case)
    else:
        run_and_compare(case)


@pytest.mark.parametrize("plain", PASSES)
def test_as_many_must_pass_as_the_manual_says(pytestconfig, plain):
    cases = [case for case in node_cases(pytestconfig) if case.plain == plain]
    assert sum(not refusal_for(case) and not random_check_for(case) for case in cases) == PASSES[plain]


@pytest.mark.parametrize("names", [names for names, _, _ in REFUSED] + list(RANDOM))
def test_every_exception_names_a_case(pytestconfig, names):
    assert any(re.fullmatch(names, case.name) for case in node_cases(pytestconfig))
