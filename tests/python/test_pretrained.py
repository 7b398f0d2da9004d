"""Quantised checkpoints, loaded and kept packed."""

import copy
import json
import pickle
from functools import partial
from pathlib import Path

import checkpoints
import pytest
from checkpoints import awq, block_fp8, compressed_tensors, gpt_oss, gptq, tiny_model, transformers
from loaded_models import TOKENS, assert_saved_as_loaded, assert_within_rounding, logits, written
from torch_cases import assert_equal, on_each_device, tensor, torch

import tegula.torch  # isort: skip

LAYOUTS = {
    "gptq": gptq,
    "fp8-with-powers-of-two": partial(block_fp8, torch.float8_e8m0fnu),
    "gptq-symmetric-by-column": partial(gptq, group_size=-1, sym=True),
    "gptq-v2-ordered": partial(gptq, desc_act=True, checkpoint_format="gptq_v2"),
    "gptq-8-ragged": partial(gptq, bits=8, group_size=48, desc_act=True),
    "awq": awq,
    "block-fp8": block_fp8,
    "W4A16": partial(compressed_tensors, "W4A16", group_size=32),
    "W4A16_ASYM": partial(compressed_tensors, "W4A16_ASYM", group_size=16),
    "W8A16": partial(compressed_tensors, "W8A16", strategy="channel", group_size=None),
    "FP8": partial(compressed_tensors, "FP8"),
    "FP8_DYNAMIC": partial(compressed_tensors, "FP8_DYNAMIC"),
    "FP8_BLOCK": partial(compressed_tensors, "FP8_BLOCK", block_structure=[32, 32]),
    "NVFP4A16": partial(compressed_tensors, "NVFP4A16"),
    "MXFP4A16": partial(compressed_tensors, "MXFP4A16"),
}


@on_each_device
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_its_packers_weights(tmp_path, layout, device, monkeypatch):
    monkeypatch.setattr("tegula._torch_offered.must_wait", lambda _: True)
    packed, floats = written(tmp_path, LAYOUTS[layout])
    model, values = tegula.torch.from_pretrained(packed, device=device), checkpoints.load(floats)
    layers = [
        item for item in model.named_modules() if isinstance(item[1], tegula.torch.PackedLinear)
    ]
    assert len(layers) == 7
    for name, layer in layers:
        # Each sum has one term. The packer rounds nvfp4's scales to bfloat16 before it uses them.
        one_hot = torch.eye(layer.in_features, dtype=torch.bfloat16, device=device)
        last_places = 2**-6 if layout == "NVFP4A16" else 0
        torch.testing.assert_close(
            layer(one_hot).T.cpu(), values[f"{name}.weight"], rtol=last_places, atol=0
        )
    if layout != "NVFP4A16":
        assert_within_rounding(model, floats)
    assert_saved_as_loaded(model, packed, tmp_path / "again")


@on_each_device
@pytest.mark.parametrize(
    ("kind", "layout"),
    [
        ("gpt_oss", gpt_oss),
        ("mixtral", LAYOUTS["gptq-v2-ordered"]),
        ("qwen3_moe", awq),
        ("deepseek_v3", LAYOUTS["W4A16"]),
    ],
)
def test_experts_stay_packed(tmp_path, kind, layout, device, monkeypatch):
    monkeypatch.setattr("tegula._torch_offered.must_wait", lambda _: True)
    packed, floats = written(tmp_path, layout, kind)
    model = tegula.torch.from_pretrained(packed, device=device)
    assert "its experts are packed" in tegula.torch.report(model)
    assert all(weight.ndim < 3 for weight in model.parameters())
    assert_within_rounding(model, floats)
    assert_saved_as_loaded(model, packed, tmp_path / "again")
    assert_equal(logits(pickle.loads(pickle.dumps(model))), logits(model))

    other = copy.deepcopy(model)
    for weight in other.parameters():
        weight.data.zero_()
    other.load_state_dict(model.state_dict())
    assert_equal(logits(other), logits(model))

    stock = transformers.AutoModelForCausalLM.from_pretrained(floats, dtype=torch.bfloat16)
    torch.testing.assert_close(
        tegula.torch.unpatch(model).cpu().state_dict(), stock.state_dict(), rtol=0, atol=0
    )
    assert not hasattr(model.config, "quantization_config")


def test_a_real_model_gives_the_logits_of_its_dequantised_twin(tmp_path):
    hub = pytest.importorskip("huggingface_hub")
    layout = compressed_tensors("W4A16_ASYM", group_size=64)
    try:
        source = hub.snapshot_download(
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            allow_patterns=["config.json", "model.safetensors"],
        )
    except OSError as error:
        pytest.skip(f"the model cannot be fetched: {error}")
    packed, floats = checkpoints.write(Path(source), tmp_path, *layout)
    model = tegula.torch.from_pretrained(packed, dtype=torch.bfloat16)
    layers = sum(weight.nbytes for weight in model.model.layers.parameters())
    assert layers < 0.29 * 2 * 106e6
    assert model.lm_head.weight is model.model.embed_tokens.weight
    assert_within_rounding(model, floats, torch.tensor([[1, 4093, 198, 1780, 314, 260, 3575, 282]]))


def test_float32_and_a_device_map(tmp_path):
    pytest.importorskip("accelerate")
    packed, floats = written(tmp_path, gptq, "mixtral")
    model = tegula.torch.from_pretrained(packed, dtype=torch.float32, device_map="cpu")
    stock = transformers.AutoModelForCausalLM.from_pretrained(floats, dtype=torch.float32)
    # The floats were stored in bfloat16.
    torch.testing.assert_close(logits(model), logits(stock), rtol=0, atol=0.05)
    assert model.generate(TOKENS, max_new_tokens=2, do_sample=False).shape == (2, 12)


def test_lora_trains_over_frozen_weights(tmp_path):
    peft = pytest.importorskip("peft")
    packed, floats = written(tmp_path, LAYOUTS["gptq-v2-ordered"])

    def gradients(model):
        torch.manual_seed(0)
        config = peft.LoraConfig(
            r=4, target_modules=["q_proj", "down_proj"], init_lora_weights=False
        )
        model = peft.get_peft_model(model, config)
        model(TOKENS, labels=TOKENS).loss.backward()
        return torch.cat(
            [weight.grad.flatten() for weight in model.parameters() if weight.requires_grad]
        )

    load = partial(transformers.AutoModelForCausalLM.from_pretrained, floats)
    exact, stock = gradients(load(dtype=torch.float32)), gradients(load(dtype=torch.bfloat16))
    assert (gradients(tegula.torch.from_pretrained(packed)) - exact).norm() < 1.5 * (
        stock - exact
    ).norm()


DOWN = "model.layers.0.mlp.down_proj"


def with_a_zero_of_zero(tensors):
    tensors[f"{DOWN}.qzeros"][1, 2] |= 15


@pytest.mark.parametrize(
    ("config", "spoil", "message"),
    [
        ({}, with_a_zero_of_zero, f"{DOWN}.qzeros has an ambiguous zero point"),
        ({"sym": True}, None, "qzeros is ambiguous: it is said to be symmetric"),
        ({}, lambda tensors: tensors.pop(f"{DOWN}.scales"), f"{DOWN}.scales is missing"),
        (
            {},
            lambda tensors: tensors[f"{DOWN}.qweight"].resize_(19, 64),
            r"qweight is \(19, 64\).*\(20, 64\)",
        ),
        ({}, lambda tensors: tensors[f"{DOWN}.g_idx"].zero_(), "g_idx does not put 32 inputs"),
        ({}, lambda tensors: tensors[f"{DOWN}.scales"].fill_(torch.nan), f"{DOWN}: .* not finite"),
        (
            {},
            lambda tensors: tensors.update({"model.norm.qweight": tensor(1)}),
            "model.norm is quantised",
        ),
        (
            {},
            lambda tensors: tensors.update({f"{DOWN}.pre_quant_scale": tensor(160)}),
            f"{DOWN}.pre_quant_scale is part of a quantised layer",
        ),
        (
            {},
            lambda tensors: tensors.update({"model.layers.0.mlp.smooth_scale": tensor(160)}),
            "mlp.smooth_scale looks like a scale",
        ),
        (
            {},
            lambda tensors: tensors.update({f"{DOWN}.bias": torch.ones(1)}),
            rf"{DOWN}.bias is \(1,\)",
        ),
        ({"dynamic": {"(": None}}, None, "bad pattern"),
        ({"bits": 3}, None, "qweight has codes of 3 bits"),
        ({"checkpoint_format": "marlin"}, None, "qweight is in the format marlin"),
        (
            {"quant_method": "awq", "version": "gemv", "checkpoint_format": None},
            lambda tensors: [tensors.pop(name) for name in list(tensors) if "g_idx" in name],
            "layout gemv",
        ),
        ({"quant_method": "bitsandbytes"}, None, "quant_method is 'bitsandbytes'"),
    ],
)
def test_what_is_unclear_is_refused_by_name(tmp_path, config, spoil, message):
    packed, _ = written(tmp_path, gptq)
    checkpoints.edit_config(packed, quantization_config=gptq()[0] | config)
    if spoil is not None:
        checkpoints.edit_tensors(packed, spoil)
    with pytest.raises(ValueError, match=message):
        tegula.torch.from_pretrained(packed)


@on_each_device
@pytest.mark.parametrize("kind", ["llama", "gpt_oss", "qwen3_moe"])
def test_patch_quantises_on_the_spot(tmp_path, kind, device, monkeypatch):
    monkeypatch.setattr("tegula._torch_offered.must_wait", lambda _: True)
    model = tegula.torch.patch(tiny_model(kind).to(device), weights="int4")
    assert model.model.layers[0].self_attn.q_proj.weight.dtype is torch.uint8
    assert model.lm_head.weight.dtype is torch.bfloat16
    model.save_pretrained(tmp_path)
    assert_within_rounding(model, tmp_path)
    exact = logits(tiny_model(kind))
    assert (logits(model) - exact).norm() < 0.4 * exact.norm()


@pytest.mark.parametrize(
    ("layout", "lost", "message"),
    [
        (block_fp8, "down_proj.weight_scale_inv", "down_proj.weight is of F8_E4M3, but its scales"),
        (gptq, "down_proj.", "down_proj.weight is missing"),
        (awq, "lm_head", "lm_head.weight is missing"),
    ],
)
def test_nothing_that_is_missing_is_made_up(layout, lost, message, tmp_path):
    packed, _ = written(tmp_path, layout)
    checkpoints.save(packed, {k: v for k, v in checkpoints.load(packed).items() if lost not in k})
    with pytest.raises(ValueError, match=message):
        tegula.torch.from_pretrained(packed)


def test_a_configuration_is_read_from_both_of_its_files_and_never_guessed(tmp_path):
    packed, floats = written(tmp_path, partial(gptq, checkpoint_format="gptq_v2"))
    stated = json.loads((packed / "config.json").read_text())["quantization_config"]
    for config, message in (
        (None, "has no quantization_config"),
        (stated | {"sym": "false"}, "sym is 'false'"),
        (stated | {"bits": "4"}, "bits is '4'"),
    ):
        checkpoints.edit_config(packed, quantization_config=config)
        with pytest.raises(ValueError, match=message):
            tegula.torch.from_pretrained(packed)
    checkpoints.edit_config(packed, quantization_config=stated | {"checkpoint_format": None})
    (packed / "quantize_config.json").write_text(json.dumps(stated | {"model_file_base_name": "w"}))
    (packed / "model.safetensors").rename(packed / "w.safetensors")
    model, info = tegula.torch.from_pretrained(packed, dtype="auto", output_loading_info=True)
    assert not info["missing_keys"]
    assert_within_rounding(model, floats)
    model.model.norm.weight.data *= 2
    model.save_pretrained(packed)
    assert_equal(logits(tegula.torch.from_pretrained(packed)), logits(model))
    checkpoints.edit_config(packed, quantization_config=stated | {"checkpoint_format": "gptq"})
    with pytest.raises(ValueError, match="gptq in config.json, and gptq_v2"):
        tegula.torch.from_pretrained(packed)


@pytest.mark.parametrize("kind", ["t5", "mamba", "falcon"])
def test_patch_quantises_models_that_read_their_weights_or_have_their_own_layers(kind):
    sizes = {"vocab_size": 48, "hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes["decoder_start_token_id"] = 0
    maker = (
        transformers.AutoModelForSeq2SeqLM if kind == "t5" else transformers.AutoModelForCausalLM
    )
    model = maker.from_config(transformers.AutoConfig.for_model(kind, **sizes)).bfloat16().eval()
    expected = model(TOKENS, labels=TOKENS).logits
    found = tegula.torch.patch(model, weights="int8")(TOKENS, labels=TOKENS).logits
    assert "packed int8" in tegula.torch.report(model)
    assert (found - expected).norm() < 0.05 * expected.norm()


def test_patch_leaves_a_classifiers_head_to_train():
    model = transformers.AutoModelForSequenceClassification.from_config(tiny_model().config)
    assert tegula.torch.patch(model, weights="int4").score.weight.requires_grad
    with pytest.raises(ValueError, match="no layer that patch can quantise"):
        tegula.torch.patch(torch.nn.Embedding(2, 2), weights="int4")
