"""Writes quantised checkpoints, each beside one of the floats that it stands for.

A packer takes a layer's weight, and gives its stored tensors and their values.
"""

import json
import re
import shutil

import pytest
from torch_cases import torch

transformers = pytest.importorskip("transformers")
safetensors = pytest.importorskip("safetensors.torch")

SIZES = {"hidden_size": 64, "intermediate_size": 160, "num_hidden_layers": 1, "vocab_size": 48}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 32, "pad_token_id": 0}
EXPERTS = {
    "mixtral": {"num_local_experts": 3},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
    "laguna": {
        **{"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
        **{"shared_expert_intermediate_size": 32, "mlp_layer_types": ["sparse"]},
    },
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2, "intermediate_size": 96},
    "deepseek_v3": {
        **{"n_routed_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
        **{"n_group": 1, "topk_group": 1, "first_k_dense_replace": 0, "num_key_value_heads": 2},
        **{"q_lora_rank": 32, "kv_lora_rank": 32, "qk_rope_head_dim": 32, "v_head_dim": 32},
    },
}


def tiny_model(kind="llama", dtype=torch.bfloat16):
    settings = {**SIZES, **HEADS, **EXPERTS.get(kind, {}), "initializer_range": 0.1}
    if kind == "falcon":
        del settings["head_dim"]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.data.normal_(0, 0.1)
    # As in DeepSeek's checkpoints. Some releases of transformers widen it only when they load it.
    for name, buffer in model.named_buffers():
        if name.endswith("e_score_correction_bias"):
            buffer.data = buffer.data.float()
    return model


def write(source, folder, config, packer, pattern=r"(.*(_proj|\.w\d))\.weight"):
    """Returns the two new folders. `packer` may be a dictionary, by the ends of layers' names."""
    packers = packer if isinstance(packer, dict) else {"": packer}
    stored, floats = {}, safetensors.load_file(source / "model.safetensors")
    for name, weight in floats.items():
        if match := re.fullmatch(pattern, name):
            own = next(one for end, one in packers.items() if match[1].endswith(end))
            tensors, floats[name] = own(weight)
            joint = "." if name.endswith(".weight") else "_"
            stored |= {match[1] + joint + key: tensor for key, tensor in tensors.items()}
        else:
            stored[name] = weight
    for name, tensors in (("packed", stored), ("floats", floats)):
        (folder / name).mkdir()
        shutil.copyfile(source / "config.json", folder / name / "config.json")
        save(folder / name, tensors)
    edit_config(folder / "packed", quantization_config=config)
    return folder / "packed", folder / "floats"


def save(folder, tensors):
    whole = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
    safetensors.save_file(whole, folder / "model.safetensors", {"format": "pt"})


def load(folder):
    return safetensors.load_file(folder / "model.safetensors")


def edit_tensors(folder, change):
    tensors = {name: stored.clone() for name, stored in load(folder).items()}
    change(tensors)
    save(folder, tensors)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def compressed_tensors(preset, **changes):
    """The makers' own code quantises, packs and unpacks."""
    quantization = pytest.importorskip("compressed_tensors.quantization")
    from compressed_tensors.compressors import compress_module, decompress_module
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    stock = quantization.preset_name_to_scheme(preset, ["Linear"]).weights
    arguments = quantization.QuantizationArgs(**stock.model_dump() | changes)
    scheme = quantization.QuantizationScheme(targets=["Linear"], weights=arguments)

    def packer(weight):
        n, k = weight.shape
        layer = torch.nn.Linear(k, n, bias=False, dtype=weight.dtype).requires_grad_(False)
        layer.weight.copy_(weight)
        quantization.initialize_module_for_quantization(layer, scheme)
        lines = {"tensor": n, "block": (arguments.block_structure or [0])[0]}.get(
            arguments.strategy, 1
        )
        size = (arguments.block_structure or [0, arguments.group_size or k])[1]
        groups = weight.unflatten(0, (-1, lines)).unflatten(-1, (-1, size))
        factor = None
        if hasattr(layer, "weight_global_scale"):
            factor = layer.weight_global_scale.copy_(generate_gparam(weight.min(), weight.max()))
        scale, zero = calculate_qparams(groups.amin((1, 3)), groups.amax((1, 3)), arguments, factor)
        layer.weight_scale.copy_(scale.reshape(layer.weight_scale.shape))
        layer.weight_zero_point.copy_(zero.reshape(layer.weight_zero_point.shape))
        compress_module(layer)
        stored = {key: tensor.clone() for key, tensor in layer.state_dict().items()}
        decompress_module(layer)
        return stored, layer.weight.data.to(weight.dtype)

    config = quantization.QuantizationConfig(
        config_groups={"group_0": scheme}, format="mixed-precision"
    )
    return config.model_dump(mode="json"), packer


def words(fields, bits):
    """Packs the last dimension, with the first field lowest."""
    shifts = torch.arange(0, 32, bits)
    return (fields.long().unflatten(-1, (-1, len(shifts))) << shifts).sum(-1).to(torch.int32)


def _random_integers(weight, bits, size, is_symmetric, has_order):
    n, k = weight.shape
    size = k if size < 0 else size
    groups = -(-k // size)
    codes = torch.randint(2**bits, (k, n))
    zeros = torch.full((groups, n), 2 ** (bits - 1))
    if not is_symmetric:
        zeros = torch.randint(1, 2**bits, (groups, n))
    scales = ((0.5 + torch.rand(groups, n)) * 0.3 / 2**bits).half()
    index = (torch.randperm(k) if has_order else torch.arange(k)) // size
    return codes, zeros, scales, index, ((codes - zeros[index]) * scales[index].float()).T


def gptq(bits=4, group_size=32, sym=False, desc_act=False, checkpoint_format="gptq"):
    config = {"quant_method": "gptq", **locals()}

    def packer(weight):
        codes, zeros, scales, index, values = _random_integers(
            weight, bits, group_size, sym, desc_act
        )
        stored_zeros = words(zeros - int(checkpoint_format == "gptq"), bits)
        stored = {"qweight": words(codes.T, bits).T, "qzeros": stored_zeros, "scales": scales}
        return {**stored, "g_idx": index.int()}, values.to(weight.dtype)

    return config, packer


def awq():
    def interleaved(fields):
        return words(fields.unflatten(-1, (-1, 8))[..., [0, 2, 4, 6, 1, 3, 5, 7]].flatten(-2), 4)

    def packer(weight):
        codes, zeros, scales, _, values = _random_integers(weight, 4, 32, False, False)
        stored = {"qweight": interleaved(codes), "qzeros": interleaved(zeros), "scales": scales}
        return stored, values.to(weight.dtype)

    return {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "GEMM"}, packer


def block_fp8(scale_type=torch.float32):
    def packer(weight):
        codes = (weight * 100).to(torch.float8_e4m3fn)
        scales = (0.5 + torch.rand([-(-extent // 128) for extent in weight.shape])) / 100
        scales = scales.to(scale_type)
        each = scales.float().repeat_interleave(128, 0).repeat_interleave(128, 1)
        values = codes.float() * each[: weight.shape[0], : weight.shape[1]]
        return {"weight": codes, "weight_scale_inv": scales}, values.to(weight.dtype)

    return {"quant_method": "fp8", "weight_block_size": [128, 128]}, packer


def gpt_oss():
    """Random bytes, which transformers' own code unpacks."""
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    def packer(weight):
        experts, k, n = weight.shape
        blocks = torch.randint(256, (experts, n, k // 32, 16), dtype=torch.uint8)
        scales = torch.randint(120, 127, blocks.shape[:-1], dtype=torch.uint8)
        values = convert_moe_packed_tensors(blocks, scales).cpu()
        return {"blocks": blocks, "scales": scales}, values.to(weight.dtype)

    return {"quant_method": "mxfp4"}, packer, r"(.*experts\.\w+_proj)"
