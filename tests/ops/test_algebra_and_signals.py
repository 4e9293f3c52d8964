"""Einsum, determinants and Fourier transforms."""

import numpy as np
import pytest

import arenascope
from support.oracle import check, normal, single_node
from support.tensors import integers, run, transposed


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 5, 8), (2, 3, 7, 8)]),
        ("bqhd, bkhd -> bhkq", [(2, 5, 3, 8), (2, 7, 3, 8)]),
        ("ji", [(3, 4)]),
        ("ii", [(4, 4)]),
        ("...ii->...i", [(2, 4, 4)]),
        ("i,j", [(3,), (4,)]),
        ("aB,Ba->", [(3, 4), (4, 3)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ij,jk,kl,m->li", [(2, 3), (3, 4), (4, 5), (6,)]),
        ("ij,ij->ij", [(1, 3), (2, 3)]),
        ("ij,jk->ik", [(2, 1), (4, 3)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
        (",i->i", [(), (3,)]),
    ],
)
def test_einsum(equation, shapes):
    inputs = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    (y,) = run(*single_node("Einsum", inputs, equation=equation))
    np.testing.assert_allclose(y, np.einsum(equation, *inputs), rtol=1e-4, atol=1e-5, strict=True)


def test_einsum_of_integers():
    check(*single_node("Einsum", [integers(3, 4), integers(5, 4)], equation="ij,kj"))


@pytest.mark.parametrize("equation", ["ij,jk->ii", "ij,jk->z", "ij", "i1,jk", "ijk,jk", "ij,ik"])
def test_a_wrong_equation_is_refused(equation):
    with pytest.raises((arenascope.ModelError, arenascope.InputError), match=r"equation|term|broadcast"):
        run(*single_node("Einsum", [normal(2, 3), normal(3, 4)], equation=equation))


@pytest.mark.parametrize(
    "x",
    [
        normal(300, 3, 3),
        normal(2, 30, 30),
        normal(1, 1),
        np.float32([[0, 1], [2, 0]]),
        np.ones((3, 3), np.float32),
    ],
)
def test_determinant(x):
    check(*transposed("Det", [x]))


@pytest.mark.parametrize("length", [1, 2, 97, 400, 131_072])
@pytest.mark.parametrize("inverse", [0, 1])
def test_transforms_of_any_length(length, inverse):
    x = normal(1, length, 2)
    (y,) = run(*transposed("DFT", [x], inverse=inverse))
    wanted = (np.fft.ifft if inverse else np.fft.fft)(x.astype(np.float64) @ [1, 1j])
    np.testing.assert_allclose(y @ [1, 1j], wanted, atol=2e-6 * abs(wanted).max())


@pytest.mark.parametrize("length", [5, 8, 9, 16])
def test_real_transforms_cut_or_fill(length):
    x, half = normal(2, 7, 3, 1), normal(2, 5, 3, 2)
    (y,) = run(*single_node("DFT", [x, np.int64(length)], opset=17, onesided=1))
    np.testing.assert_allclose(y @ [1, 1j], np.fft.rfft(x[..., 0], length, 1), atol=1e-5)
    (y,) = run(*single_node("DFT", [half, np.int64(length)], opset=17, onesided=1, inverse=1))
    np.testing.assert_allclose(y[..., 0], np.fft.irfft(half @ [1, 1j], length, 1), atol=1e-5)


def test_spectrogram_of_speech_size():
    signal, window = normal(2, 2000, 1), np.hanning(400).astype(np.float32)
    (y,) = run(*single_node("STFT", [signal, np.int64(160), window], constant=[1, 2]))
    frames = np.lib.stride_tricks.sliding_window_view(signal[..., 0], 400, 1)[:, ::160]
    np.testing.assert_allclose(y @ [1, 1j], np.fft.rfft(frames * window), atol=1e-4)


def test_mel_filter_bank_of_speech_size():
    inputs = [np.int64(80), np.int64(400), np.int64(16_000), np.float32(0), np.float32(8000)]
    check(*single_node("MelWeightMatrix", inputs, constant=range(5)))
