import contextlib
import pickle
import threading

import av
import numpy as np
import pytest
from PIL import ExifTags, Image

from dan_jax.data.images import ImageFolder, decode
from dan_jax.data.load import load_sequences
from dan_jax.data.video import VideoFile
from dan_jax.errors import InputError

STEP = 6  # Picture k has the grey level STEP * k.


def numbers(pictures):
    return [round(picture.mean() / STEP) for picture in pictures]


def write_clip(path, codec="libx264", count=40, rotation=0, open_gop=False, ticks=None):
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, 12, width=64, height=48)
        stream.codec_context.gop_size, stream.codec_context.max_b_frames = 8, 2
        if codec == "libx264":
            stream.codec_context.options = {
                "sc_threshold": "0",
                "b_strategy": "0",
                "x264-params": f"open-gop={open_gop:d}",
            }
        if rotation:
            stream.set_display_rotation(rotation)
        for index in range(count):
            picture = np.full((48, 64, 3), STEP * index, np.uint8)
            picture[:16, :16, 0] = 255 if rotation else STEP * index
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts = index if ticks is None else ticks[index]
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


@pytest.mark.parametrize("name", ["a.mp4", "a b é.mkv", "a.avi", "a.ts", "a.h264"])
def test_a_video_gives_the_frames_asked_for(tmp_path, name):
    video = pickle.loads(pickle.dumps(VideoFile.open(write_clip(tmp_path / name), first_frame=1)))
    assert (video.last_frame, video.size) == (40, (64, 48))
    assert numbers(video.read(range(1, 41))) == list(range(40))
    assert numbers(video.read([3, 3, 16, 17, 30, 40], (32, 24))) == [2, 2, 15, 16, 29, 39]
    assert [numbers(video.read([frame]))[0] for frame in (24, 25, 26)] == [23, 24, 25]


def test_a_video_sets_the_rate_size_and_length_of_bare_boxes(tmp_path):
    [sequence] = load_sequences([[0, -1, 0, 0, 5, 5]], write_clip(tmp_path / "a.mp4"))
    assert (sequence.frames, sequence.frame_rate, sequence.size) == (range(40), 12, (64, 48))
    assert numbers(sequence.images.read([0, 7])) == [0, 7]


def test_a_phone_video_is_turned_upright_as_opencv_turns_it(tmp_path):
    cv2 = pytest.importorskip("cv2")
    path = write_clip(tmp_path / "a.mp4", count=2, rotation=-90)
    video, theirs = VideoFile.open(path, 1), cv2.VideoCapture(str(path)).read()[1][..., ::-1]
    assert video.size == (48, 64)
    assert np.abs(next(video.read([1])).astype(int) - theirs).mean() < 3
    assert next(video.read([1], (24, 32))).shape == (32, 24, 3)


def test_a_short_or_broken_video_names_the_frame(tmp_path):
    path = write_clip(tmp_path / "a.mkv")
    video = VideoFile.open(path, 1)
    with pytest.raises(InputError, match=r"has no frame 41 \(it ends at frame 40\)"):
        list(video.read([40, 41]))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=r"frame \d+ cannot be decoded"):
        list(video.read(range(1, 41)))
    path.write_bytes(b"not a video")
    with pytest.raises(InputError, match="cannot be read as a video"):
        VideoFile.open(path, 1)


def test_a_title_in_another_encoding_does_no_harm(tmp_path):
    path = write_clip(tmp_path / "a.mp4", count=2)
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe0vf"))
    assert numbers(VideoFile.open(path, 1).read([2])) == [1]


def test_a_reader_that_stops_early_leaves_no_thread(tmp_path):
    before = threading.active_count()
    pictures = VideoFile.open(write_clip(tmp_path / "a.mp4"), 1).read(range(1, 41))
    next(pictures)
    pictures.close()
    assert threading.active_count() == before


@pytest.mark.parametrize(
    ("names", "frames"),
    [
        (["000001.jpg", "000002.jpg", "000003.jpg"], [1, 2, 3]),
        (["cam2_0.png", "cam2_1.png", "cam2_2.png"], [1, 2, 3]),
        (["9.JPG", "10.JPG", "11.JPG"], [9, 10, 11]),
        (["1.png", "2.png", "4.png"], [1, 2, 4]),
        (["999.png", "1700000000.png", "1700000040.png"], [1, 2, 3]),
        (["a.png", "b.png", "c.png"], [1, 2, 3]),
    ],
)
def test_images_go_to_frames_by_number_or_by_order(tmp_path, names, frames):
    for index, name in enumerate(names):
        Image.new("L", (8, 6), STEP * index).save(tmp_path / name)
    (tmp_path / "._000001.jpg").write_text("from a Mac")
    assert numbers(ImageFolder.open(tmp_path, range(1, 12)).read(frames)) == [0, 1, 2]


def test_a_missing_or_corrupt_image_names_the_frame(tmp_path):
    for name in ("1.jpg", "2.jpg", "4.jpg"):
        Image.effect_noise((64, 64), 50).save(tmp_path / name)
    (tmp_path / "2.jpg").write_bytes((tmp_path / "2.jpg").read_bytes()[:900])
    folder = ImageFolder.open(tmp_path, range(1, 5))
    pictures = folder.read([1, 2])
    assert next(pictures).shape == (64, 64, 3)
    with pytest.raises(InputError, match=r"2\.jpg: frame 2 cannot be decoded"):
        next(pictures)
    with pytest.raises(InputError, match="no image for frame 3"):
        list(folder.read([3]))


@pytest.mark.parametrize(("mode", "value"), [("L", 90), ("RGBA", (90, 90, 90, 255)), ("I;16", 90 * 256)])
def test_every_kind_of_pixel_becomes_rgb_bytes(tmp_path, mode, value):
    Image.new(mode, (8, 6), value).save(tmp_path / "a.png")
    np.testing.assert_array_equal(decode(tmp_path / "a.png"), np.full((6, 8, 3), 90, np.uint8), strict=True)


def test_reduced_decoding_is_upright_and_close_to_resizing(tmp_path):
    image = Image.merge("RGB", [Image.linear_gradient("L").rotate(turn) for turn in (0, 90, 180)]).resize((640, 320))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.save(tmp_path / "a.jpg", exif=exif, quality=95)
    expected = np.asarray(image.rotate(-90, expand=True).resize((70, 150)), int)
    assert np.abs(decode(tmp_path / "a.jpg", (70, 150)) - expected).mean() < 2


@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv", "cut.ts"])
@pytest.mark.parametrize("open_gop", [False, True])
@pytest.mark.parametrize("start", [3, 6, 7, 8])
def test_a_video_cut_without_encoding_gives_the_frames_that_a_player_shows(tmp_path, name, open_gop, start):
    whole = write_clip(tmp_path / "whole.ts", open_gop=open_gop)
    with av.open(str(whole)) as source, av.open(str(tmp_path / name), "w") as cut:
        stream = cut.add_stream_from_template(source.streams.video[0])
        for packet in [packet for packet in source.demux() if packet.size][start:]:
            packet.stream = stream
            cut.mux(packet)
    shown = []
    with av.open(str(tmp_path / name)) as file:
        for packet in file.demux():
            with contextlib.suppress(av.InvalidDataError):
                shown += numbers(picture.to_ndarray(format="rgb24") for picture in packet.decode())
    video = VideoFile.open(tmp_path / name, 1)
    assert video.last_frame == len(shown) > 20
    assert numbers(video.read(range(1, len(shown) + 1))) == shown
    assert numbers(video.read([len(shown) - 3])) == [shown[-4]]
