"""The samples in Python of the manual."""

import re
from pathlib import Path

import pytest

MANUAL = "".join(
    page.read_text() for page in sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
)
SAMPLES = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
assert SAMPLES


@pytest.mark.parametrize("sample", SAMPLES, ids=range(len(SAMPLES)))
def test_a_sample_runs(sample):
    if "import torch" in sample:
        pytest.importorskip("torch")
    exec(sample, {})
