"""Asserting that a publish is refused, says why, and changes nothing."""

import errno
import uuid
from collections.abc import Mapping

import pytest

from rig.files import Content, read_tree
from rig.mount import Mount


def refusal(m: Mount, dataset: str, files: Mapping[str, Content], arguments: str = "") -> str:
    """The outcome of publishing `files`, which must fail a check and leave the stage intact."""
    name = f"refused{uuid.uuid4().hex[:8]}"
    stage = m.stage(dataset, name, files)
    staged, head = read_tree(stage), m.current(dataset)
    with pytest.raises(OSError, match="error publish") as caught:
        m.control(dataset, f"publish {name} {arguments}".strip())
    assert caught.value.errno == errno.EINVAL, caught.value
    assert read_tree(stage) == staged
    assert m.current(dataset) == head
    return m.outcomes(dataset)[-1]
