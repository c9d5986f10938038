"""quantized_linear holds GGUF's forms without loss."""

import gguf
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skud

Form = gguf.GGMLQuantizationType
ROWS, TERMS = 40, 512


def pairs(codes):
    codes = codes.reshape(ROWS, TERMS)
    return codes[:, 0::2] | codes[:, 1::2] << 4


def nibbles(runs):
    """The low nibbles of each run of bytes, and then its high ones."""
    return np.concatenate([runs & 15, runs >> 4], -1)


def halves(blocks, at):
    return blocks[..., at : at + 2].copy().view("f2")


def read_q4_0(blocks):
    return [pairs(nibbles(blocks[..., 2:])), halves(blocks, 0)[..., 0]], 8


def read_q8_0(blocks):
    return [blocks[..., 2:].reshape(ROWS, TERMS).view("i1"), halves(blocks, 0)[..., 0]], 0


def read_q4_k(blocks):
    """Each of a block's eight groups has a scale and a minimum of 6 bits."""
    first, second, third = (blocks[..., at : at + 4] for at in (4, 8, 12))
    scales = np.concatenate([first & 63, third & 15 | first >> 6 << 4], -1) * halves(blocks, 0).astype("f4")
    least = np.concatenate([second & 63, third >> 4 | second >> 6 << 4], -1) * halves(blocks, 2).astype("f4")
    codes = pairs(nibbles(blocks[..., 16:].reshape(ROWS, -1, 32)))
    return [codes, scales.reshape(ROWS, -1), -least.reshape(ROWS, -1)], 0


@pytest.mark.parametrize(
    ("form", "read"), [(Form.Q4_0, read_q4_0), (Form.Q8_0, read_q8_0), (Form.Q4_K, read_q4_k)]
)
def test_agrees_with_the_packages_dequantisation(form, read, tmp_path):
    random = np.random.default_rng(0)
    terms, size = gguf.GGML_QUANT_SIZES[form]
    blocks = random.integers(256, size=(ROWS, TERMS // terms, size), dtype="u1")
    factors = 2 if form == Form.Q4_K else 1
    blocks[..., : 2 * factors] = random.normal(0, 0.01, (*blocks.shape[:2], factors)).astype("f2").view("u1")
    writer = gguf.GGUFWriter(tmp_path / "w.gguf", "llama")
    writer.add_tensor("w", blocks.reshape(ROWS, -1), raw_dtype=form)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    (tensor,) = gguf.GGUFReader(tmp_path / "w.gguf").tensors
    weight = gguf.dequantize(tensor.data, tensor.tensor_type)
    operands, zero = read(np.asarray(tensor.data).reshape(blocks.shape))
    assert_array_equal(skud.ops.quantized_linear(np.eye(TERMS, dtype="f4"), *operands, zero=zero), weight.T)
    x = random.standard_normal((3, TERMS), "f4")
    want = x.astype("f8") @ weight.T
    rounded = skud.ops.quantized_linear(x, *map(skud.constant, operands), zero=zero, math="i8")
    assert_allclose(rounded, want, atol=0.04 * want.std())
