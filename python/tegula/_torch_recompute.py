"""Has checkpointing's second forward pass choose as its first one did.

It matches what the two save by their order, and Tegula saves other tensors than PyTorch. A mode, a
transform or a hook that is there in only one of the passes would thus give wrong gradients.
"""

import inspect
from typing import Any

import torch

_top_hooks = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", lambda _: None)
_CHECKPOINTING = "torch.utils.checkpoint"


def _packing_hook() -> Any:
    """That of `checkpoint(use_reentrant=False)`, if it would now be given what is saved."""
    if not torch.is_grad_enabled() or torch.compiler.is_compiling():
        return None
    hooks = _top_hooks(True)
    return hooks[0] if hooks and getattr(hooks[0], "__module__", "") == _CHECKPOINTING else None


def is_checkpointed() -> bool:
    return _packing_hook() is not None


def as_in_first_pass(answer: bool) -> bool:
    """Takes the answer to a question about such state. Both passes must ask the same."""
    if (hook := _packing_hook()) is None:
        return answer
    # Only the hooks' closures tell which call of `checkpoint` they belong to.
    function = inspect.unwrap(hook)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    if "frame" in cells:
        vars(cells["frame"].cell_contents).setdefault("tegula_answers", []).append(answer)
        return answer
    if "target_frame_ref" not in cells:
        return answer
    # Each recomputation has a hook of its own.
    first = getattr(cells["target_frame_ref"].cell_contents(), "tegula_answers", ())
    return bool(next(vars(hook).setdefault("tegula_answers", iter(first)), answer))
