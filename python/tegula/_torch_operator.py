"""A PyTorch operator written in Python, and a short way past the dispatcher for eager calls."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from tegula._torch_rule import PLAIN_CLASSES

_library = torch.library.Library("tegula", "DEF")


def _is_watched() -> bool:
    """Whether something traces, transforms or intercepts operators, and so must see this one."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
    )


def _has_own_memory(tensor: Tensor) -> bool:
    """Batched gradients come in tensors that have none, under no transform that shows."""
    return not (tensor.is_meta or torch._C._functorch.is_legacy_batchedtensor(tensor))


def wanted_gradients(ctx: Any) -> Sequence[bool]:
    """`needs_input_grad`, less those that this backward pass was not asked for."""
    needs: Sequence[bool] = ctx.needs_input_grad
    is_eager = isinstance(ctx, torch.autograd.function.BackwardCFunction) and not _is_watched()
    # That is true of a pass that goes to all leaves.
    if not is_eager or torch.autograd._is_checkpoint_valid():
        return needs
    nodes = (node for node, _ in ctx.next_functions if node is not None)
    return [need and _will_run(next(nodes)) for need in needs]


def _will_run(node: Any) -> bool:
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:  # it is a leaf whose gradient autograd.grad returns
        return True


def _as_stock(
    save: Callable[..., None], differentiate: Callable[..., Any]
) -> tuple[Callable[..., None], Callable[..., Any]]:
    """Gives the two what PyTorch's own derivatives have."""

    def save_lazily(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.set_materialize_grads(False)
        save(ctx, inputs, output)

    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        # An optimizer passes over a weight that has no gradient, but decays one that has zeros.
        if all(grad is None for grad in grads):
            return (None,) * len(ctx.needs_input_grad)
        if not torch._C._is_any_autocast_enabled():
            return differentiate(ctx, *grads)
        # A backward pass may be called under autocast, which must not change its types.
        with torch._C._DisableAutocast():
            return differentiate(ctx, *grads)

    return save_lazily, backward


def define(
    schema: str,
    compute: Callable[..., Any],
    trace: Callable[..., Any],
    save: Callable[..., None] | None = None,
    differentiate: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """Registers `torch.ops.tegula.NAME`, and returns a function that computes the same.

    The dispatcher's two trips into Python take longer than a launch, so that function leaves them
    out for plain tensors in eager mode. An operator without `differentiate` is never given a tensor
    whose gradient is wanted. That function is given None for an output that has no gradient, but
    never for all of them.
    """
    name = _library.define(schema, tags=torch.Tag.pt2_compliant_tag)
    operator = getattr(torch.ops.tegula, name).default

    def checked_trace(*arguments: Any) -> Any:
        # One meta tensor brings real ones here too, and their result would be left unwritten.
        tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
        if len({tensor.device for tensor in tensors}) > 1:
            places = ", ".join(f"{tuple(tensor.shape)} on {tensor.device}" for tensor in tensors)
            raise ValueError(f"the tensors must be on one device, but are {places}.")
        return trace(*arguments)

    def checked_compute(*arguments: Any) -> Any:
        # The dispatcher hides the tangents from an operator, and would give zeros for its own.
        if forward_ad._current_level >= 0 and any(
            isinstance(argument, Tensor) and argument.is_floating_point() for argument in arguments
        ):
            raise TypeError(f"torch.ops.tegula.{name} has no forward-mode derivative.")
        return compute(*arguments)

    _library.impl(name, checked_compute, "CompositeExplicitAutograd")
    torch.library.register_fake(operator, checked_trace, lib=_library)
    if save is None or differentiate is None:

        def call_without_gradients(*arguments: Any) -> Any:
            is_plain = not _is_watched() and all(
                type(argument) in PLAIN_CLASSES and _has_own_memory(argument)
                for argument in arguments
                if isinstance(argument, Tensor)
            )
            return (compute if is_plain else operator)(*arguments)

        return call_without_gradients
    keep, backward = _as_stock(save, differentiate)
    torch.library.register_autograd(operator, backward, setup_context=keep, lib=_library)

    def forward(ctx: Any, *arguments: Any) -> Any:
        output = compute(*arguments)
        keep(ctx, arguments, output)
        return output

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function = type(f"tegula_{name}", (torch.autograd.Function,), methods)
    # Function.apply itself only adds the handling of torch.func.
    apply = super(torch.autograd.Function, function).apply  # type: ignore[misc, unused-ignore]

    def call(*arguments: Any) -> Any:
        if _is_watched():
            return operator(*arguments)
        requires_grad = False
        for argument in arguments:
            if type(argument) in PLAIN_CLASSES and _has_own_memory(argument):
                requires_grad = requires_grad or argument.requires_grad
            elif argument is not None and isinstance(argument, Tensor):
                return operator(*arguments)
        # `apply` refuses a forward-mode tangent, which `compute` would drop.
        if (requires_grad and torch.is_grad_enabled()) or forward_ad._current_level >= 0:
            if not torch.is_inference_mode_enabled():
                return apply(*arguments)
            with torch.no_grad():  # that mode records nothing, even under enable_grad
                return compute(*arguments)
        return compute(*arguments)

    return call
