"""Loads a quantised checkpoint into a model of transformers, and keeps its weights packed.

transformers finds the files, builds the model and loads its float tensors. Through its interface
for quantisers, the quantised layers are left out of that, and then packed one at a time.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from transformers import quantizers, utils
from transformers.utils.quantization_config import QuantizationConfigMixin

from tegula import _checkpoint_activations, _experts
from tegula._checkpoint_contents import Contents
from tegula._checkpoint_floats import hold_floats
from tegula._checkpoint_layers import StoredMatrix
from tegula._checkpoint_layouts import MARKS, Matrix, layout_of
from tegula._packable import is_read_by_owner
from tegula._packed_layers import pack_linear

_METHOD = "tegula"
_ROOM = "_tegula_room"
_HUB_KEYWORDS = (
    "cache_dir",
    "force_download",
    "local_files_only",
    "proxies",
    "revision",
    "subfolder",
    "token",
)


class _Files(Mapping[str, Tensor]):
    """The tensors whose names start with a prefix, each read when it is asked for."""

    def __init__(self, handles: Mapping[str, Any], prefix: str) -> None:
        self._handles, self._prefix = handles, prefix

    def __getitem__(self, key: str) -> Tensor:
        name = self._prefix + key
        if name not in self._handles:
            raise ValueError(f"{name} is missing from the checkpoint.")
        tensor: Tensor = self._handles[name].get_tensor(name)
        return tensor

    def __contains__(self, key: object) -> bool:
        return f"{self._prefix}{key}" in self._handles

    def __iter__(self) -> Iterator[str]:
        return (
            name.removeprefix(self._prefix)
            for name in self._handles
            if name.startswith(self._prefix)
        )

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _opened(files: list[str], stack: ExitStack) -> dict[str, Any]:
    """The file of each tensor."""
    handles = {}
    for path in files:
        if not str(path).endswith(".safetensors"):
            raise ValueError(f"{path} is not in safetensors, which a quantised checkpoint must be.")
        try:
            file = stack.enter_context(safe_open(path, "pt"))
        except SafetensorError as error:
            raise ValueError(f"{path} is damaged or cut short: {error}") from error
        handles.update(dict.fromkeys(file.keys(), file))
    return handles


@quantizers.register_quantization_config(_METHOD)
class _Config(QuantizationConfigMixin):  # type: ignore[misc, unused-ignore]
    def __init__(self, stated: dict[str, Any], device: str | None = None, **_: Any) -> None:
        self.quant_method, self.stated, self.device = _METHOD, stated, device


@quantizers.register_quantizer(_METHOD)
class _Quantizer(quantizers.HfQuantizer):  # type: ignore[misc, unused-ignore]
    def _process_model_before_weight_loading(
        self, model: Any, checkpoint_files: list[str], **_: Any
    ) -> None:
        self._files, self._dtype = checkpoint_files, torch.get_default_dtype()
        layout = layout_of(self.quantization_config.stated)
        with ExitStack() as stack:
            handles = _opened(checkpoint_files, stack)
            contents = Contents(model, layout, handles, self._dtype)
            self._layers, self._of_activations = contents.layers, contents.of_activations
            for name, own, stored in self._layers:
                slices = (
                    handles[key].get_slice(key)
                    for suffix in stored.keys()  # noqa: SIM118
                    if (key := f"{name}.{suffix}") in handles
                )
                _leave_out(model, own, sum(map(_bytes_of, slices)))
        self._types = {name: weight.dtype for name, weight in model.named_parameters()}
        ignored = [rf"^(?:{re.escape(name)}|{re.escape(own)})\." for name, own, _ in self._layers]
        model._keys_to_ignore_on_load_unexpected = {
            *(model._keys_to_ignore_on_load_unexpected or ()),
            *ignored,
            *(
                rf"^(?:{re.escape(name)}|{re.escape(own)}\.{name.rpartition('.')[2]})$"
                for name, own in self._of_activations.items()
            ),
        }

    def _process_model_after_weight_loading(self, model: Any, **_: Any) -> None:
        layers, self._layers = self._layers, []
        # transformers 5.17 leaves a renamed parameter, such as Mixtral's router, as it was stored.
        for name, weight in model.named_parameters():
            if name in self._types and weight.is_floating_point():
                weight.data = weight.data.to(
                    _type_asked(model, name, self._dtype) or self._types[name]
                )
        with ExitStack() as stack, torch.no_grad():
            handles = _opened(self._files, stack)
            for name, own, stored in utils.logging.tqdm(layers, desc="Packing weights"):
                layer, tensors = model.get_submodule(own), _Files(handles, f"{name}.")
                device = torch.device(
                    self.quantization_config.device or getattr(layer, _ROOM).device
                )
                if device.type == "meta" or _is_offloaded(model, own):
                    raise ValueError(
                        f"{own} would be offloaded or on the meta device, which packed weights "
                        "cannot be. Give it a device, by device or device_map."
                    )
                delattr(layer, _ROOM)
                if isinstance(stored, StoredMatrix):
                    _load_linear(layer, name, tensors, stored, device, self._dtype)
                    layer.float_type = (
                        _type_asked(model, f"{own}.weight", self._dtype) or self._dtype
                    )
                    if is_read_by_owner(model, own):
                        hold_floats(layer)
                else:
                    stored.read(layer, f"{name}.", tensors, device)
                    layer.stored = stored
            for name, own in self._of_activations.items():
                _checkpoint_activations.attach(model, own, name, handles[name].get_tensor(name))
        # What is saved is the checkpoint that was loaded.
        model.config.quantization_config = self.quantization_config.stated
        # transformers would refuse to move or cast a quantised model, and to train its adapters.
        model.hf_quantizer, model.is_quantized = None, False
        del model.quantization_method

    def is_serializable(self, *_: Any, **__: Any) -> bool:
        return True

    @property
    def is_trainable(self) -> bool:
        return True


def _is_offloaded(model: Any, name: str) -> bool:
    """Beside a GPU, accelerate only keeps weights on the CPU, and computes with copies."""
    places = getattr(model, "hf_device_map", None) or {}
    stores = ("disk", "cpu") if set(places.values()) - {"cpu", "disk"} else ("disk",)
    return any(
        place in stores and f"{name}.".startswith(f"{owner}.".lstrip("."))
        for owner, place in places.items()
    )


def _type_asked(model: Any, name: str, usual: torch.dtype) -> torch.dtype | None:
    """A model may ask for float32 where 16 bits would overflow."""
    types = model._get_dtype_plan(usual).items()
    return next((own for part, own in types if re.search(part.replace("*", ".*"), name)), None)


def _bytes_of(stored: Any) -> int:
    bits = re.search(r"\d+", stored.get_dtype())
    return int(torch.Size(stored.get_shape()).numel() * (int(bits[0]) // 8 if bits else 1))


def _leave_out(model: Any, name: str, size: int) -> None:
    """The weights stay as plain attributes, with their shapes. A buffer claims room on a device."""
    layer = model.get_submodule(name)
    for key in ("gate_up_proj", "down_proj") if _experts.is_experts(layer) else ("weight",):
        vars(layer)[key] = layer._parameters.pop(key).detach()
        getattr(model, "all_tied_weights_keys", {}).pop(f"{name}.{key}", None)
    layer.register_buffer(
        _ROOM, torch.empty(size, dtype=torch.uint8, device="meta"), persistent=False
    )


def _load_linear(
    layer: Any,
    name: str,
    tensors: Mapping[str, Tensor],
    stored: StoredMatrix,
    device: torch.device,
    dtype: torch.dtype,
) -> None:
    k, n = layer.weight.shape[::-1] if isinstance(layer, nn.Linear) else layer.weight.shape
    pack_linear(layer, *stored.load(name, tensors, k, n, device), stored)
    # Some writers give every layer a bias, which is mostly of zeros.
    if layer.bias is None and "bias" in tensors and bool(tensors["bias"].any()):
        bias = Matrix(name, tensors, k, n).get("bias", [tensors["bias"].dtype], [n])
        layer.bias = nn.Parameter(bias.to(device, dtype))


def _file_of(source: str, hub: dict[str, Any], name: str) -> str | None:
    path: str | None = utils.cached_file(
        source, name, _raise_exceptions_for_missing_entries=False, **hub
    )
    return path


def _own_file(source: str, name: str, hub: dict[str, Any]) -> dict[str, Any] | None:
    """AutoGPTQ and AutoAWQ write their configurations to such files."""
    path = _file_of(source, hub, name)
    try:
        return {**json.loads(Path(path).read_bytes())} if path else None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is not an object in JSON: {error}") from error


def _stated_quantization(config: Any, source: str, hub: dict[str, Any]) -> dict[str, Any]:
    stated: dict[str, Any] = {}
    for owner in (config.get_text_config(decoder=True), config):
        if own := vars(owner).pop("quantization_config", None):
            stated = dict(own if isinstance(own, Mapping) else own.to_dict())
    for method, name in (("gptq", "quantize_config.json"), ("awq", "quant_config.json")):
        if stated.get("quant_method", method) == method and (own := _own_file(source, name, hub)):
            for key in ("checkpoint_format", "format"):
                if stated.get(key) and own.get(key) and stated[key] != own[key]:
                    raise ValueError(
                        f"{key} is {stated[key]} in config.json, and {own[key]} in {name}."
                    )
            given = {key: value for key, value in stated.items() if value is not None}
            return {"quant_method": method, **own, **given}
    return stated


def _check_complete(info: Mapping[str, Any], is_quantised: bool) -> None:
    """transformers would only warn, and make up what is missing."""
    if is_quantised and info["missing_keys"]:
        raise ValueError(f"{min(info['missing_keys'])} is missing from the checkpoint.")
    marked = [key for key in info["unexpected_keys"] if key.endswith(MARKS)]
    if marked and not is_quantised:
        raise ValueError(
            f"{min(marked)} is quantised, but the checkpoint has no quantization_config."
        )
    scales = [key for key in info["unexpected_keys"] if "scale" in key.rpartition(".")[2]]
    if scales and is_quantised:
        raise ValueError(f"{min(scales)} looks like a scale, but Tegula cannot apply it.")


def load(name_or_folder: str | os.PathLike[str], device: Any, keywords: dict[str, Any]) -> Any:
    """The model, and transformers' account of its loading."""
    source = os.fspath(name_or_folder)
    hub = {key: keywords[key] for key in _HUB_KEYWORDS if key in keywords}
    if "config" in keywords or "quantization_config" in keywords:
        raise TypeError(
            "from_pretrained takes the checkpoint's own config and quantization_config."
        )
    types = {key: keywords.pop(key) for key in ("dtype", "torch_dtype") if key in keywords}
    config, keywords = transformers.AutoConfig.from_pretrained(
        source, return_unused_kwargs=True, **keywords
    )
    keywords = {**keywords, **hub, **types, "output_loading_info": True}
    keywords.pop("name_or_path", None)
    if stated := _stated_quantization(config, source, hub):
        layout_of(stated)
        stem = stated.pop("model_file_base_name", None)
        # A model that was saved into its own folder has the usual names.
        usual = utils.SAFE_WEIGHTS_NAME, utils.SAFE_WEIGHTS_INDEX_NAME
        find = partial(_file_of, source, hub)
        if stem and not any(map(find, usual)) and find(f"{stem}.safetensors"):
            config.transformers_weights = f"{stem}.safetensors"
        config.quantization_config = {
            "quant_method": _METHOD,
            "stated": stated,
            "device": None if device is None else str(torch.device(device)),
        }
    maker = getattr(
        transformers, (config.architectures or [""])[0], transformers.AutoModelForCausalLM
    )
    model, info = maker.from_pretrained(source, config=config, **keywords)
    vars(model.config).pop("transformers_weights", None)  # it is saved under the usual name
    _check_complete(info, bool(stated))
    return model if device is None else model.to(device), info
