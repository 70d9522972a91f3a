import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

from cbir_plugin.mixtures.em import daem, random_mixture, starting_mixture

CENTRES = np.array([[0.0, 0], [0, 5], [2, 7], [4, 0]])
POOR_MEANS = np.array([[-1.0, 0], [0, 0], [2, 6], [1, 0]])


@pytest.fixture
def points():
    """Table 3.2's data."""
    random = np.random.default_rng(0)
    sizes = zip(CENTRES, (300, 500, 400, 400), strict=True)
    return np.vstack([random.normal(centre, (0.5**0.5, 1), (size, 2)) for centre, size in sizes])


def test_a_start_takes_weights_and_covariances_from_the_nearest_points():
    points = np.array([[0.0], [2], [10]])
    weights, means, covariances = starting_mixture(points, np.array([[0.0], [9], [100]]), floor=0.5)
    assert weights == pytest.approx([2 / 3, 1 / 3])
    assert (means.ravel().tolist(), covariances.ravel().tolist()) == ([0, 9], [1.5, 0.5])


def test_em_reaches_scikit_learns_maximum_from_the_same_start(points):
    start = starting_mixture(points, CENTRES + 0.5, floor=1e-3)
    options = {"weights_init": start.weights, "means_init": start.means, "reg_covar": 1e-3, "tol": 1e-7}
    reference = GaussianMixture(4, precisions_init=np.linalg.inv(start.covariances), **options).fit(points)
    fitted = daem(points, start, 1, floor=1e-3, tolerance=1e-6)
    assert fitted.means == pytest.approx(reference.means_, abs=0.01)
    assert fitted.covariances == pytest.approx(reference.covariances_, abs=0.01)


def test_daem_follows_equation_3_28(points):
    weights, means, covariances = start = starting_mixture(points, POOR_MEANS, floor=0.01)
    for beta in (0.8, 0.88, 0.968, 1):
        parts = zip(weights, means, covariances, strict=True)
        shares = (
            np.array([weight * multivariate_normal(*rest).pdf(points) for weight, *rest in parts]) ** beta
        )
        shares /= shares.sum(axis=0)
        weights, means = shares.mean(axis=1), shares @ points / shares.sum(axis=1, keepdims=True)
        covariances = [np.cov(points.T, aweights=share, bias=True) + 0.01 * np.eye(2) for share in shares]
    fitted = daem(points, start, 0.8, floor=0.01, updates=1)
    assert fitted.weights == pytest.approx(weights, abs=1e-3)
    assert fitted.means == pytest.approx(means, abs=1e-2)


def test_from_a_low_beta_the_parts_overlap_as_in_figure_3_9(points):
    fitted = daem(points, starting_mixture(points, POOR_MEANS, floor=1e-4), 0.3, floor=1e-4)
    assert fitted.means == pytest.approx(np.tile(points.mean(axis=0), (4, 1)), abs=0.05)


def test_a_flat_picture_gives_one_part():
    points = np.full((5, 3), 9.0)
    fitted = daem(points, random_mixture(points, 16, np.random.default_rng(0)), 0.6)
    assert fitted.means.tolist() == [[9, 9, 9]]
