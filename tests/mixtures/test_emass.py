"""EMass and UT, against a literal reading of the thesis and against SciPy and scikit-learn."""

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

from cbir_plugin.mixtures.emass import SPLIT_OFFSET, THOROUGH, Schedule, emass, refine
from cbir_plugin.mixtures.gaussian import Mixture
from cbir_plugin.mixtures.ut import ut, ut_distance
from tests.support.pictures import picture


def random_mixture(seed, parts=4, d=3):
    rng = np.random.default_rng(seed)
    factors = rng.normal(0, 8, (parts, d, d))
    covariances = factors @ factors.swapaxes(1, 2) + 30 * np.eye(d)
    return Mixture(rng.dirichlet(np.full(parts, 5)), rng.uniform(0, 255, (parts, d)), covariances)


def draw(mixture, count):
    rng = np.random.default_rng(0)
    parts = zip(*mixture, strict=True)
    return np.concatenate([rng.multivariate_normal(mean, cov, round(count * w)) for w, mean, cov in parts])


def scipy_density(mixture, points):
    parts = zip(*mixture, strict=True)
    return logsumexp([np.log(w) + multivariate_normal(mean, cov).logpdf(points) for w, mean, cov in parts], 0)


def literal_update(points, mixture, temperature, floor):
    """Eq. 3.13 and 3.20 to 3.23."""
    parts = zip(*mixture, strict=True)
    logs = [np.log(w) + multivariate_normal(mean, cov).logpdf(points) / temperature for w, mean, cov in parts]
    shares = np.exp(logs - logsumexp(logs, axis=0))
    means = [np.average(points, axis=0, weights=share) for share in shares]
    covariances = [
        np.cov(points.T, aweights=share, bias=True) + floor * np.eye(len(points.T)) for share in shares
    ]
    return Mixture(shares.mean(axis=1), np.array(means), np.array(covariances))


def literal_emass(points, rounds, schedule, floor):
    """Algorithms 1 and 2, for data wide enough that every part splits in each of the first ``rounds``."""
    whole = np.cov(points.T, bias=True) + floor * np.eye(3)
    mixture, temperature = Mixture(np.ones(1), points.mean(axis=0)[None], whole[None]), schedule.start
    while temperature > schedule.stop:
        temperature *= schedule.cooling
        if len(mixture.weights) < 2**rounds:
            halves = []
            for weight, mean, covariance in zip(*mixture, strict=True):
                values, vectors = np.linalg.eigh(covariance)
                assert temperature <= 2 * (values[-1] - floor)
                step = SPLIT_OFFSET * np.sqrt(values[-1] - floor) * vectors[:, -1]
                halves += [(weight / 2, mean + s * step, covariance - np.outer(step, step)) for s in (1, -1)]
            mixture = Mixture(*map(np.array, zip(*halves, strict=True)))
        for _ in range(schedule.updates):
            mixture = literal_update(points, mixture, temperature, floor)
    return mixture


def by_weight(mixture):
    return [array[np.argsort(mixture.weights)] for array in mixture]


@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_density_is_scipys(d):
    mixture = random_mixture(1, d=d)
    points = np.random.default_rng(2).uniform(0, 255, (50, d))
    assert mixture.log_density(points) == pytest.approx(scipy_density(mixture, points), abs=5e-3)


@pytest.mark.parametrize("temperature", [2, 1, 0.3])
def test_an_update_follows_the_equations(temperature):
    points = draw(random_mixture(3), 500)
    start = random_mixture(3)._replace(covariances=20 * random_mixture(4).covariances)
    found = refine(points, start, temperature=temperature, updates=1)
    for ours, literal in zip(found, literal_update(points, start, temperature, 4), strict=True):
        assert ours == pytest.approx(literal, rel=5e-3, abs=0.01 * np.abs(literal).mean())


def test_the_whole_fit_follows_the_algorithm():
    points = draw(random_mixture(5, parts=6), 600)
    schedule = Schedule(start=1.0, cooling=0.8, stop=0.3, updates=4, tolerance=0.0)
    found, literal = by_weight(emass(points, 4, schedule=schedule)), literal_emass(points, 2, schedule, 4)
    assert found[0] == pytest.approx(by_weight(literal)[0], abs=0.003)
    assert found[1] == pytest.approx(by_weight(literal)[1], abs=0.5)


def test_a_thorough_fit_finds_the_true_parts_in_any_order_of_points():
    truth = Mixture(
        np.array([0.2, 0.3, 0.5]),
        np.array([[0.0, 0], [60, 10], [200, 90]]),
        np.tile(25.0 * np.eye(2), (3, 1, 1)),
    )
    points = draw(truth, 900)
    for ordered in (points, points[::-1]):
        weights, means, _ = by_weight(emass(ordered, 3, floor=0.01, schedule=THOROUGH))
        assert weights == pytest.approx(truth.weights, abs=0.01)
        assert means == pytest.approx(truth.means, abs=1)


def test_the_quick_fit_explains_new_pixels_as_well_as_scikit_learn():
    pixels = np.random.default_rng(0).permutation(np.asarray(picture(1), float).reshape(-1, 3))
    seen, unseen = pixels[:2048], pixels[2048:6000]
    theirs = GaussianMixture(16, reg_covar=4, random_state=0).fit(seen).score(unseen)
    assert emass(seen, 16).log_density(unseen).mean() > theirs * 1.02


@pytest.mark.parametrize("colors", [[[255, 255, 255]], [[0, 0, 0], [255, 255, 255]]])
def test_flat_colours_stay_whole(colors):
    mixture = emass(np.repeat(np.array(colors, float), 100, axis=0), 8)
    for color in colors:
        near = np.abs(mixture.means - color).max(axis=1) < 1
        assert mixture.weights[near].sum() == pytest.approx(1 / len(colors))
    assert np.linalg.eigvalsh(mixture.covariances).min() > 3.5


def test_ut_follows_its_equations_for_a_batch_on_either_side():
    def literal(f, g):
        total = 0
        for weight, mean, covariance in zip(*f, strict=True):
            for column in np.linalg.cholesky(3 * covariance).T:
                total += weight * scipy_density(g, np.array([mean + column, mean - column])).sum()
        return total / 6

    one, *others = (random_mixture(seed) for seed in range(4))
    batch = Mixture(*map(np.array, zip(*others, strict=True)))
    assert ut(one, batch) == pytest.approx([literal(one, other) for other in others], rel=1e-3)
    assert ut(batch, one) == pytest.approx([literal(other, one) for other in others], rel=1e-3)


def test_between_single_gaussians_the_distance_is_the_kl_divergence():
    f, g = random_mixture(1, parts=1), random_mixture(2, parts=1)
    ratio, offset = np.linalg.solve(g.covariances[0], f.covariances[0]), (f.means - g.means)[0]
    exact = (
        np.trace(ratio) + offset @ np.linalg.solve(g.covariances[0], offset) - 3 - np.linalg.slogdet(ratio)[1]
    )
    assert ut_distance(f, g) == pytest.approx(exact / 2, rel=1e-4)
