from fractions import Fraction
from itertools import product

import pytest

from arenascope_app.analysis.polynomial import Polynomial

NODES = {"a": (3, 4, 9), "b": (32, 64, 96)}


def through(function):
    return Polynomial.through(NODES, {point: function(*point) for point in product(*NODES.values())})


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda a, b: 48 * a * b * b, "48 x a x b^2"),
        (lambda a, b: 3 * a * b // 8, "3/8 x a x b"),
        (lambda a, b: 8 * a * (a + b), "8 x a x (a + b)"),
        (lambda a, b: a + b, "(a + b)"),
        (lambda a, b: 4 * (a - 2) * (b - 2), "4 x (a x b - 2 x a - 2 x b + 4)"),
        (lambda a, b: b, "b"),
        (lambda a, b: 16, "16"),
        (lambda a, b: 0, "0"),
    ],
)
def test_interpolation_recovers_the_function(function, text):
    law = through(function)
    assert law.text() == text
    assert law({"a": 10**9 + 7, "b": 32 * 10**6}) == function(10**9 + 7, 32 * 10**6)


def test_typeset_text_uses_signs_and_superscripts():
    assert through(lambda a, b: 48 * a * b * b).text(typeset=True) == "48 × a × b²"


def test_a_name_that_reads_like_a_sum_stays_one_factor():
    assert Polynomial(("past + 1",), {(2,): Fraction(4)}).text() == "4 x (past + 1)^2"
