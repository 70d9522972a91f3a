import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from cbir_plugin.mixtures.diagonal import fit_diagonal, log_density, moments
from cbir_plugin.mixtures.gaussian import Mixture


@pytest.fixture
def points():
    random = np.random.default_rng(0)
    centres = random.normal(0, 20, (3, 6))
    return np.vstack([random.normal(centre, random.uniform(1, 3, 6), (300, 6)) for centre in centres])


def test_the_density_is_that_of_the_same_mixture_with_full_covariances(points):
    weights, means, variances = mixture = fit_diagonal(points, 4, floor=1, updates=5)
    expected = Mixture(weights, means, variances[:, None] * np.eye(6)).log_density(points)
    assert log_density(mixture.terms(), moments(points)) == pytest.approx(expected, abs=0.01)


def test_the_fit_is_as_likely_as_scikit_learns(points):
    reference = GaussianMixture(3, covariance_type="diag", reg_covar=0.01, n_init=3, random_state=0).fit(
        points
    )
    ours = log_density(fit_diagonal(points, 3, floor=0.01, updates=10).terms(), moments(points))
    assert ours.mean() == pytest.approx(reference.score(points), abs=0.01)


def test_a_groups_moments_give_its_mean_log_density_under_one_gaussian(points):
    terms = fit_diagonal(points, 1, floor=1, updates=0).terms()
    group = points[:300]
    together = log_density(terms, moments(group.mean(axis=0)[None], group.var(axis=0)[None]))
    assert together == pytest.approx([log_density(terms, moments(group)).mean()], abs=1e-3)


@pytest.mark.parametrize("count", [1, 50])
def test_identical_points_give_parts_at_that_point(count):
    weights, means, variances = fit_diagonal(np.full((count, 3), 7.0), 8, floor=2, updates=3)
    assert weights.sum() == pytest.approx(1)
    assert (means == 7).all() and (variances == 2).all()
