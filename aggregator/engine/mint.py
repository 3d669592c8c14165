"""Minimum-trace reconciliation with a shrunk covariance (Wickramasuriya, Athanasopoulos and Hyndman 2019).

The covariance W is a diagonal plus one term for each past error, and is never formed. With C·y the amounts by which
the sums differ from their series, the forecasts move by −W·Cᵀ·(C·W·Cᵀ)⁻¹·C·y.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from aggregator.numerics import Floats

LEAST_SHRINKAGE = 0.05
LARGEST_SURPRISE = 10.0
"""A series' errors are limited to so many times the 90th percentile of their sizes."""
LEAST_VARIANCE = 1e-12
"""As a share of the largest."""


class Covariance(NamedTuple):
    """W = diag(own) + sharedᵀ·shared, with a column for each sum and then for each lowest series."""

    own: Floats
    shared: Floats


def covariance(members: sparse.csr_array, errors: Floats, sizes: Floats) -> Covariance:
    """From a row of errors for each time, with NaN for none.

    `members` has a row for each sum, with a 1 for each of its series. A series without errors gets a variance in
    proportion to its size.
    """
    counts = np.isfinite(errors).sum(axis=0)
    errors = _limited(np.nan_to_num(errors))
    # Long leads and cold experts make some times' errors larger throughout, and must not drown the others'.
    levels = np.sqrt((_standardised(errors) ** 2).mean(axis=1))
    errors = errors[levels > 0] / levels[levels > 0, None]
    variances = (errors**2).sum(axis=0) / np.maximum(counts, 1)
    comparable = (variances > 0) & (sizes > 0)
    rate = np.median(variances[comparable] / sizes[comparable]) if comparable.any() else 1.0
    variances = np.where((counts > 0) & variances.any(), variances, rate * sizes)
    standard = _standardised(errors)
    share = shrinkage(standard)
    shared = standard * np.sqrt((1 - share) * variances / max(len(errors), 1))
    if len(shared) > sizes.size:  # the same product from fewer rows
        shared = np.asarray(np.linalg.qr(shared, mode="r"))
    own = share * variances
    # A diagonal takes a sum's series for independent. Where they err together, the sum's forecast deserves more trust.
    own[: members.shape[0]] /= _togetherness(members, errors[:, members.shape[0] :])
    return Covariance(np.maximum(own, LEAST_VARIANCE * variances.max() or 1.0), shared)


def shrinkage(standard: Floats) -> float:
    """The share of the correlations that is noise (Schäfer and Strimmer 2005), allowing for autocorrelated errors."""
    count, squares = len(standard), standard**2
    if count < 3:
        return 1.0
    gram = standard @ standard.T if count < standard.shape[1] else standard.T @ standard
    signal = (gram**2).sum() / count**2 - (squares.mean(axis=0) ** 2).sum()
    noise = (((squares.sum(axis=1) ** 2).sum() - (squares**2).sum()) / count - signal) / (count - 1)
    persistence = min(((standard[1:] * standard[:-1]).sum() / squares.sum()) ** 2, 0.99)
    noise *= (1 + persistence) / (1 - persistence)
    return float(np.clip(noise / signal, LEAST_SHRINKAGE, 1.0)) if signal > 0 else 1.0


def reconcile(members: sparse.csr_array, forecasts: Floats, errors: Covariance) -> Floats:
    """The lowest series' reconciled forecasts. Rows are the sums and then the lowest series, and columns are times."""
    count = members.shape[0]
    C = sparse.hstack([sparse.eye_array(count), -members], format="csr")
    # C·W·Cᵀ = A + U·Uᵀ, where A is sparse and U has few columns. Woodbury's identity gives its inverse.
    A = C @ sparse.diags_array(errors.own) @ C.T
    U = C @ errors.shared.T
    solve = splu(sparse.csc_array(A), "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve
    solved_gaps, solved_U = solve(C @ forecasts), solve(U)
    capacitance = np.eye(U.shape[1]) + U.T @ solved_U
    multipliers = solved_gaps - solved_U @ np.linalg.solve(capacitance, U.T @ solved_gaps)
    pulls = C.T @ multipliers
    moves = errors.own[:, None] * pulls + errors.shared.T @ (errors.shared @ pulls)
    return np.asarray((forecasts - moves)[count:])


def _togetherness(members: sparse.csr_array, errors: Floats) -> Floats:
    """For each sum, the variance of its series' summed errors over what it would be if they were independent."""
    together, apart = ((members @ errors.T) ** 2).sum(axis=1), members @ (errors**2).sum(axis=0)
    return np.asarray(np.maximum(together / np.where(apart > 0, apart, 1.0), 1.0))


def _limited(errors: Floats) -> Floats:
    if not len(errors):
        return errors
    usual = np.quantile(np.abs(errors), 0.9, axis=0, method="lower")
    limits = np.where(usual > 0, LARGEST_SURPRISE * usual, np.inf)
    return np.asarray(errors.clip(-limits, limits))


def _standardised(errors: Floats) -> Floats:
    sizes = np.sqrt((errors**2).sum(axis=0) / max(len(errors), 1))
    return np.asarray(errors / np.where(sizes > 0, sizes, 1.0))
