"""Least squares whose errors are a smooth field over the picture, which it carries into the holes too.

This is universal kriging. All values are shares of the depth.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.linalg import lapack
from scipy.special import huber

from cairn_core.camera import Pinhole

NETWORK_ERROR = 0.07  # the field's size, where nothing is known of it

_FINE = 0.03  # of that size, at a third of the length: no real error is perfectly smooth
_LENGTHS = (0.09, 0.14, 0.22, 0.34)  # as shares of the picture's longer side
_ROUGHNESS = (0.002, 0.007, 0.025)
_OUTLIER_SIGMAS = 3.0
_LEAST_LEFT = 0.25  # of a misfit, which the samples' own noise may not excuse
_SIGMA_STEP_PX = 8


class Texture(NamedTuple):
    """What the errors are like."""

    length_px: float  # over which they are alike
    roughness: float  # the part that neighbours do not share

    @property
    def parts(self) -> list[tuple[float, float]]:
        """The variance and the length of each Gaussian that the covariance is the sum of."""
        return [(NETWORK_ERROR**2, self.length_px), ((_FINE * NETWORK_ERROR) ** 2, self.length_px / 3)]

    def covariance(self, apart_px2: np.ndarray) -> np.ndarray:
        return np.sum([variance * _bell(apart_px2, length) for variance, length in self.parts], axis=0)


class Evidence(NamedTuple):
    """That the first term has a part in the target."""

    sigmas: float  # by which its weight exceeds 0
    correlation: float  # of the two, without the other term, their smooth parts and the samples' noise


@dataclass(frozen=True)
class Solution:
    """Of `target = terms @ weights + field + noise`."""

    texture: Texture
    pixels: np.ndarray  # (N, 2)
    whitener: np.ndarray  # (N, N): the inverse of the covariance's Cholesky factor
    terms: np.ndarray  # (N, K), whitened
    residuals: np.ndarray  # (N,), whitened
    weights: np.ndarray  # (K,)
    covariance: np.ndarray  # (K, K), of the weights
    evidence: Evidence

    def spread(self, view: Pinhole) -> tuple[np.ndarray, np.ndarray]:
        """The (H, W) field, and the (K, H, W) terms as the samples nearby would suggest them.

        A Gaussian is a row's times a column's, so each image is one product.
        """
        heights, (x, y) = np.vstack([self.residuals, self.terms.T]) @ self.whitener, self.pixels.T
        across, down = (np.arange(view.width) - x[:, None]) ** 2, (np.arange(view.height)[:, None] - y) ** 2
        images = np.zeros((len(heights), view.height, view.width))
        for variance, length_px in self.texture.parts:
            images += variance * heights[:, None] * _bell(down, length_px) @ _bell(across, length_px)
        return images[0], images[1:]

    def sigma(self, novel: np.ndarray) -> np.ndarray:
        """Of the whole model, given by how much the (K, H, W) terms depart from those suggested."""
        size = novel.shape[:0:-1]
        counts = [-(-side // _SIGMA_STEP_PX) for side in size]
        axes = (
            (np.arange(count) + 0.5) * side / count - 0.5 for count, side in zip(counts, size, strict=True)
        )
        nodes = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
        known = np.square(self.whitener @ self.texture.covariance(_apart_px2(self.pixels, nodes))).sum(axis=0)
        unknown = np.maximum(self.texture.covariance(np.zeros(1)) - known, 0).reshape(counts[::-1])
        variance = cv2.resize(np.sqrt(unknown), size) ** 2 + self.texture.roughness**2
        return np.sqrt(variance + (np.tensordot(self.covariance, novel, 1) * novel).sum(axis=0))


def textures(view: Pinhole) -> list[Texture]:
    side_px = max(view.width, view.height)
    return [Texture(share * side_px, roughness) for share in _LENGTHS for roughness in _ROUGHNESS]


def solve(
    pixels: np.ndarray, terms: np.ndarray, target: np.ndarray, sigma: np.ndarray, among: list[Texture]
) -> Solution:
    """With the likeliest of the textures, and little weight on samples that their neighbours belie.

    Of two terms, the first is the one that bears the errors, and its weight is kept positive.
    """
    apart_px2 = _apart_px2(pixels, pixels)
    smooth = {each.length_px: each for each in among}
    fields = {length_px: each.covariance(apart_px2) for length_px, each in smooth.items()}

    def attempt(texture: Texture, noise: np.ndarray) -> tuple[float, Solution]:
        factor = np.linalg.cholesky(fields[texture.length_px] + np.diag(noise + texture.roughness**2))
        whitener = lapack.dtrtri(factor, lower=True)[0]
        white_terms, white_target = whitener @ terms, whitener @ target
        normal = white_terms.T @ white_terms
        # The ridge makes terms that are all alike leave each other's weight unknown.
        covariance = np.linalg.inv(normal + np.diag(1e-10 * np.diag(normal) + 1e-30))
        weights = covariance @ white_terms.T @ white_target
        explained = max(weights[0], 0) ** 2 / covariance[0, 0]
        left = np.square(white_target - white_terms @ weights).sum()
        left = max(left - np.square(whitener).sum(axis=0) @ sigma**2, _LEAST_LEFT * left)
        cost = np.log(np.diag(factor)).sum()
        if len(weights) > 1:
            # Least squares would shrink that weight to shrink the errors. The likelihood counts the stretch.
            first = (weights[0] + np.sqrt(weights[0] ** 2 + 4 * len(target) * covariance[0, 0])) / 2
            weights = weights + covariance[0] / covariance[0, 0] * (first - weights[0])
            cost -= len(target) * np.log(first)
        residuals = white_target - white_terms @ weights
        cost += huber(_OUTLIER_SIGMAS, residuals).sum()
        evidence = Evidence(float(np.sqrt(explained)), float(np.sqrt(explained / (explained + left + 1e-9))))
        return cost, Solution(
            texture, pixels, whitener, white_terms, residuals, weights, covariance, evidence
        )

    noise = sigma**2
    solution = min((attempt(texture, noise) for texture in among), key=lambda each: each[0])[1]
    for _ in range(2):
        # What the other samples would have said of each, without solving once for each.
        precision = np.square(solution.whitener).sum(axis=0)
        missed = solution.whitener.T @ solution.residuals / precision
        outliers = missed**2 * precision > _OUTLIER_SIGMAS**2
        if not outliers.any():
            break
        noise = noise + outliers * missed**2
        solution = attempt(solution.texture, noise)[1]
    return solution


def _apart_px2(pixels: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (pixels[:, :1] - others[:, 0]) ** 2 + (pixels[:, 1:] - others[:, 1]) ** 2


def _bell(apart_px2: np.ndarray, length_px: float) -> np.ndarray:
    # The floor keeps products clear of denormal numbers, which are a hundred times as slow.
    return np.exp(np.maximum(apart_px2 * (-0.5 / length_px**2), -40.0))
