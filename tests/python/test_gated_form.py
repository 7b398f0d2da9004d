"""Which `forward` methods count as a gated MLP."""

import pytest
from torch_cases import torch

from tegula._gated_form import GatedForm, gated_form  # isort: skip


def halves(self, x):
    gate, up = self.both(x).chunk(2, dim=-1)
    return self.down(up * self.act(gate))


def exchanged_halves(self, x):
    up, gate = self.both(x).chunk(2, dim=-1)
    return self.down(up * self.act(gate))


def halves_of_rows(self, x):
    gate, up = self.both(x).chunk(2, dim=0)
    return self.down(up * self.act(gate))


def with_a_side_effect(self, x):
    self.down(x)
    return self.down(self.act(self.gate(x)) * self.up(x))


def in_place(self, x):
    return self.down(torch.nn.functional.silu(self.gate(x)) * self.up(x).mul_(2))


def test_each_part_is_found_by_its_role():
    assert gated_form(halves) == GatedForm("both", "both", "act", ("down",))
    assert gated_form(exchanged_halves) == GatedForm("both", "both", "act", ("down",), True)
    assert gated_form(lambda s, x: s.drop(s.w2(s.w3(x) * s.f(s.w1(x))))) == GatedForm(
        "w1", "w3", "f", ("w2", "drop")
    )
    assert gated_form(lambda s, x: torch.nn.functional.silu(s.w1(x)) * s.w3(x)) == GatedForm(
        "w1", "w3", None, ()
    )


@pytest.mark.parametrize(
    "forward",
    [
        halves_of_rows,
        with_a_side_effect,
        in_place,
        lambda s, x: s.down(s.act(s.gate(x)) * s.up(x)) + x,
        lambda s, x: s.down(s.act(s.gate(x) * s.factor) * s.up(x)),
        lambda s, x: s.down(s.act(s.gate(x)) * s.up(s.norm(x))),
        lambda s, x: s.down(s.act(s.gate(x)) * s.gate(x)),
        lambda s, x: s.down(s.act(s.gate(x)) * s.up(x)) if s.down is not None else x,
        lambda s, x: s.down(s.act(s.up(x))),
        lambda s, x, mask=None: s.down(s.act(s.gate(x)) * s.up(x)),
    ],
)
def test_a_near_miss_is_refused(forward):
    assert gated_form(forward) is None
