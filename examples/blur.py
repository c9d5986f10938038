"""Tunes a NumPy blur on the CPU, and shows what that gains at each size of filter. It needs only NumPy."""

import timeit
from typing import Any

import numpy as np

import skud


def plain_blur(image: Any, taps: Any) -> Any:
    height, width = (n - len(taps) + 1 for n in image.shape)
    return sum(tap * image[i : i + height, j : j + width] for (i, j), tap in np.ndenumerate(taps))


@skud.autotune(
    space={"method": ["direct", "fft"], "rows": [4096, 256, 64, 16]},
    restrictions=["rows >= 64 or method == 'direct'"],
    key=["image", "taps"],
    reference=plain_blur,
)
def blur(image: Any, taps: Any, *, method: str, rows: int) -> Any:
    """It works on bands of so many rows, which may stay in the cache."""
    margin = len(taps) - 1
    out = np.empty([n - margin for n in image.shape], image.dtype)
    spectra = {}
    for top in range(0, len(out), rows):
        band = image[top : top + rows + margin]
        if method == "direct":
            out[top : top + rows] = plain_blur(band, taps)
            continue
        size = [-(-n // 32) * 32 for n in band.shape]
        if len(band) not in spectra:
            spectra[len(band)] = np.fft.rfft2(taps[::-1, ::-1], size)
        whole = np.fft.irfft2(np.fft.rfft2(band, size) * spectra[len(band)], size)
        out[top : top + rows] = whole[margin : len(band), margin : band.shape[1]]
    return out


def milliseconds(function: Any, *args: Any) -> float:
    return 1e3 * min(timeit.repeat(lambda: function(*args), number=1, repeat=7))


if __name__ == "__main__":
    random = np.random.default_rng(0)
    image = random.random((1080, 1920), dtype="f4")
    for width in (3, 9):
        taps = random.random((width, width), dtype="f4")
        np.testing.assert_allclose(blur(image, taps), plain_blur(image, taps), rtol=1e-4)
        before, after = milliseconds(plain_blur, image, taps), milliseconds(blur, image, taps)
        print(f"{width}x{width}: {before:.1f} ms by default, {after:.1f} ms with {blur.best_config}")
