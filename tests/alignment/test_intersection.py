from dataclasses import replace

import torch
from hypothesis import given
from hypothesis import strategies as st

from monai_cmr_moco.alignment import intersect
from tests.alignment.cases import ball_section, normal

TARGET = ball_section("sa", (0.2, 0.1, 1))
slopes = st.floats(-1, 1)


def numbered(section):
    return replace(section, labels=1000 + torch.arange(section.labels.numel()).view_as(section.labels))


def positions(section, pixels):
    return pixels.double() @ section.affine[:3, :2].T + section.affine[:3, 3]


@given(slopes, slopes)
def test_each_pixel_on_the_line_shows_the_nearest_pixel_of_the_other_plane(y, z):
    other = numbered(ball_section("4ch", (1, y, z / 2), spacing=(1.7, 0.9), shape=(40, 60)))
    labels, mask = intersect(TARGET.affine, TARGET.labels.shape[1:], [other])

    points = positions(TARGET, mask.nonzero())
    candidates = positions(other, torch.ones_like(other.labels[0]).nonzero())
    distances = torch.cdist(points, candidates)
    assert mask.sum() > 25
    assert (points @ normal(other)).abs().max() <= 0.7
    torch.testing.assert_close(distances.gather(1, labels[0][mask][:, None] - 1000)[:, 0], distances.amin(1))
    assert not labels[0][~mask].any()


def test_the_nearer_plane_wins_where_lines_meet():
    first, second = ball_section("4ch", (1, 0, 0)), ball_section("2ch", (1, 0.1, 0))
    others = [replace(s, labels=torch.full_like(s.labels, value)) for s, value in ((first, 5), (second, 7))]
    labels, _ = intersect(TARGET.affine, TARGET.labels.shape[1:], others)

    both = intersect(TARGET.affine, (90, 70), others[:1])[1] & intersect(TARGET.affine, (90, 70), others[1:])[1]
    points = positions(TARGET, both.nonzero())
    assert both.sum() > 3
    assert torch.equal(labels[0][both] == 5, (points @ normal(first)).abs() < (points @ normal(second)).abs())


def test_planes_that_do_not_cross_define_nothing():
    far = ball_section("4ch", (1, 0, 0)).shifted(torch.tensor([500.0, 0, 0]))
    for others in ([], [TARGET], [far]):
        labels, mask = intersect(TARGET.affine, (90, 70), others)
        assert labels.shape == (1, 90, 70)
        assert not mask.any()
