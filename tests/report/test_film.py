import av
import numpy as np
import pytest

from dan_jax import api
from dan_jax.data.sequence import Boxes
from dan_jax.errors import InputError
from dan_jax.report.drawing import colour_of
from dan_jax.report.film import pictures


def has_colour(region, colour):
    return (region == colour).all(axis=-1).any()


def test_the_film_is_what_browsers_play(scene, tmp_path):
    sequence, tracks = scene
    path = tmp_path / "film.mp4"
    api.render({"a": tracks, "b": sequence.truth}, path, video=tmp_path / "images", frame_rate=12.5)
    with av.open(str(path)) as file:
        stream = file.streams.video[0]
        codec = stream.codec_context
        assert (codec.name, codec.pix_fmt, stream.average_rate) == ("h264", "yuv420p", 12.5)
        frames = [frame.to_ndarray(format="rgb24") for frame in file.decode(stream)]
    assert np.shape(frames) == (20, 272, 960, 3)
    assert np.abs(frames[0][250, 20].astype(int) - 128).max() < 5
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


@pytest.mark.parametrize("scale", [1, np.array([481, 271, 481, 271])], ids=["pixels", "0 to 1"])
def test_boxes_and_trails_keep_their_ids_colour(scene, scale):
    sequence, tracks = scene
    frames = list(pictures(sequence, {"a": tracks.replace(corners=tracks.corners / scale)}))
    for frame, identity in ((2, 5), (12, 5), (13, 6)):
        left = 100 + 4 * frame
        assert has_colour(frames[frame - 1][150, left - 2 : left + 3], colour_of(identity))
    assert has_colour(frames[11][196:204, 134:144], colour_of(5))  # The trail, behind the box.


def test_misses_and_false_alarms_are_red_only_when_asked_for(scene):
    sequence, tracks = scene
    tracks = Boxes.join([tracks, Boxes.of(1, [250, 100, 310, 200], ids=9)])
    plain, marked = (next(pictures(sequence, {"a": tracks}, truth)).astype(int) for truth in (False, True))
    for x in (410, 280):
        assert np.ptp(plain[150, x]) == 0
        assert (marked[148:152, x, 0] - marked[148:152, x, 1]).max() > 40


def test_boxes_alone_render_whatever_their_frame_and_place(tmp_path):
    api.render([[2_000_000_000, 1, -1e8, 5, 2e8, 9]], tmp_path / "far.mp4")
    with av.open(str(tmp_path / "far.mp4")) as file:
        assert file.streams.video[0].frames == 1
    with pytest.raises(InputError, match="must span"):
        api.render([[1, 1, 5, 5, 9, 9], [2_000_000_000, 1, 5, 5, 9, 9]], tmp_path / "long.mp4")


def test_a_failed_film_leaves_no_file(scene, tmp_path):
    (tmp_path / "images/15.jpg").write_text("damaged")
    with pytest.raises(InputError, match="frame 15"):
        api.render(scene[1], tmp_path / "film.mp4", video=tmp_path / "images")
    assert [path.name for path in tmp_path.iterdir()] == ["images"]
