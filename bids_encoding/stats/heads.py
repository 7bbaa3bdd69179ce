"""The PCA of headwise weights, and the correspondence of two scores over heads."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata
from sklearn.decomposition import PCA

from bids_encoding.stats.basics import zscore
from bids_encoding.stats.inference import draws_for

MOST_COMPONENTS = 20


@dataclass(frozen=True)
class Components:
    """Principal components, with heads as samples and parcels as features.

    Attributes:
        scores: [head, component].
        loadings: [parcel, component]. The largest of each component's is positive.
        explained: [component], shares of the variance.
    """

    scores: np.ndarray
    loadings: np.ndarray
    explained: np.ndarray


def principal_components(norms: np.ndarray) -> Components:
    """Decompose [head, parcel] weight norms."""
    pca = PCA(min(MOST_COMPONENTS, len(norms) - 1, norms.shape[1]), svd_solver="full")
    scores, loadings = pca.fit_transform(norms), pca.components_.T
    signs = np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(loadings.shape[1])])
    return Components(scores * signs, loadings * signs, pca.explained_variance_ratio_)


def correspondence(
    decoding: np.ndarray, brain: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return Spearman's rho over heads, and its two-sided permutation p, as [dependency, region].

    Args:
        decoding: [head, dependency].
        brain: [head, region].
        seed: The seed of the permutations.
    """
    left, right = (zscore(rankdata(values, axis=0)) for values in (decoding, brain))
    rho = left.T @ right / len(left)
    rng, exceeded = np.random.default_rng(seed), np.zeros(rho.shape)
    n_blocks, block = -(-draws_for(rho.size) // 500), 500
    for _ in range(n_blocks):
        orders = rng.permuted(np.tile(np.arange(len(left)), (block, 1)), axis=1)
        exceeded += (np.abs(left.T @ right[orders]) / len(left) >= np.abs(rho) - 1e-12).sum(axis=0)
    return rho, np.where(np.isfinite(rho), (exceeded + 1) / (n_blocks * block + 1), np.nan)
