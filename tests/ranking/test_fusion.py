import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cbir_plugin.ranking.fusion import COMBINATIONS, NORMALIZATIONS, Fusion

SCORES = np.array([[8, 4, 4, np.nan], [0.1, 0.5, np.nan, 0.9]])
WEIGHTS = np.array([3.0, 1.0])


def test_rank_fusion_is_the_published_sum_with_ties_sharing_a_rank():
    expected = [3 / 61 + 1 / 63, 3 / 62 + 1 / 62, 3 / 62, 1 / 61]
    assert Fusion("rrf", "rrf").fuse(SCORES, WEIGHTS) == pytest.approx(np.array(expected) * 61 / 4)


def test_score_fusion_by_hand():
    assert Fusion("min_max").fuse(SCORES, WEIGHTS) == pytest.approx([0.75, 0.125, 0, 0.25], abs=1e-3)
    assert Fusion("max").fuse(SCORES, WEIGHTS) == pytest.approx([0.75 + 1 / 36, 0.375 + 5 / 36, 0.375, 0.25])
    assert Fusion("max", "geometric_mean").fuse(SCORES, WEIGHTS)[1] == pytest.approx(
        0.5**0.75 * (5 / 9) ** 0.25
    )
    assert Fusion("max", "harmonic_mean").fuse(SCORES, WEIGHTS)[1] == pytest.approx(1 / (1.5 + 0.45))


@given(
    arrays(float, (2, 5), elements=st.sampled_from([np.nan, 0, 0.5, 1, 30])),
    st.sampled_from(list(NORMALIZATIONS)),
    st.sampled_from(list(COMBINATIONS)),
)
def test_better_in_every_query_is_never_worse(scores, normalization, combination):
    fused = Fusion(normalization, combination).fuse(scores, WEIGHTS)
    assert ((fused >= 0) & (fused <= 1 + 1e-9)).all()
    known = np.nan_to_num(scores, nan=-1)
    dominates = (known[:, :, None] >= known[:, None, :]).all(axis=0)
    assert (fused[:, None] >= fused[None, :] - 1e-12)[dominates].all()
