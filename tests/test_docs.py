"""Runs the manual's examples, on a small clip and with a stand-in for the detector's model."""

import pathlib
import re
import shlex

import pytest

from dan_jax import flags, main
from dan_jax.config_files import load_config
from tests.cli.test_video_to_answers import clip, named  # noqa: F401

ROOT = pathlib.Path(__file__).parents[1]
GUIDES = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/guides/*.md"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.usefixtures("clip", "named")
@pytest.mark.parametrize("page", ["README.md", "docs/api.md", "docs/data.md", *GUIDES])
def test_examples_run(page, scenes):
    pathlib.Path("MOT17").symlink_to(scenes)
    examples = blocks(page, "python")
    commands = "".join(blocks(page, "sh")).splitlines() if page in ("README.md", *GUIDES) else []
    assert examples or commands
    for command in commands:
        program, *arguments = shlex.split(command, comments=True)
        assert program == "dan-jax"
        mode, options = flags.parse(arguments)
        if mode == "train":  # These take from minutes to hours. tests/training runs the experiments cut down.
            load_config(options["config"], options["overrides"])
        else:
            main.main(arguments)
    exec("\n".join(examples), {})


def test_links_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
