import base64
import html.parser
import io

import numpy as np
import pytest
from PIL import Image

from dan_jax import api
from dan_jax.evaluation.scoring import comparisons
from dan_jax.report import identities
from dan_jax.report.tables import sequence_table, table


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def find(self, name):
        return [attributes for tag, attributes in self.elements if tag == name]


def test_the_report_has_scores_curves_timelines_and_crops(scene, tmp_path):
    sequence, tracks = scene
    api.compare(sequence, {"poor": tracks, "perfect": sequence.truth}, report=tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    text = " ".join(page.text.split())
    assert "track 5 for 12 frames up to frame 12, then track 6 for 8 from frame 13" in text
    assert all(part in text for part in ("47.50", "100.00", "switch at frame 13", "No switches."))
    assert len(page.find("polyline")) == 6
    crops = [Image.open(io.BytesIO(base64.b64decode(img["src"].split(",")[1]))) for img in page.find("img")]
    assert [np.median(crop) for crop in crops] == pytest.approx([128, 128], abs=2)
    links = [value for _, found in page.elements for name, value in found.items() if name in ("src", "href")]
    assert all(link.startswith("data:") for link in links)


def test_a_timeline_shows_who_followed_whom(scene):
    sequence, tracks = scene
    [lanes] = identities.timelines(list(comparisons(sequence, tracks).values()), sequence.frames)
    assert lanes == [
        identities.Lane(1, [(0, 540, 5), (540, 360, 6)], [(540, 13)]),
        identities.Lane(2, [(0, 900, -1)], []),
    ]


@pytest.mark.parametrize("name", ["<b>x</b>", "=1+1", "{{ 7 * 7 }}", '"><script>', "vidéo 1"])
def test_names_stay_text(scene, tmp_path, name):
    sequence, tracks = scene
    scores = api.compare(sequence.replace(name=name), {name: tracks}, report=tmp_path / "é r.html")
    page = Page(tmp_path / "é r.html")
    assert not page.find("b") + page.find("script")
    assert page.text.count(name) >= 6
    assert f"| {name} " in table(scores)
    assert f"| {name} " in sequence_table(scores[name])


def test_a_table_lines_up_whatever_the_label():
    scores = {"a|b\n\x1b": {"pooled": {"MOTA": 51.049, "MOTP": 0.1891, "IDSW": 12}}}
    assert table(scores).splitlines() == [
        "|        |  MOTA |  MOTP | IDSW |",
        "| ------ | ----: | ----: | ---: |",
        r"| a\|b?? | 51.05 | 0.189 |   12 |",
    ]
