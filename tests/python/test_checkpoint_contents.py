"""What checkpoints hold beside plain quantised layers: mixed schemes, and activations' scales."""

import copy
import pickle
from functools import partial

import checkpoints
import pytest
from checkpoints import awq, block_fp8, compressed_tensors, gptq, transformers
from loaded_models import assert_saved_as_loaded, assert_within_rounding, logits, written
from torch_cases import assert_equal, torch

import tegula.torch  # isort: skip

LAYER = "model.layers.0"
UNGATED = {  # the MLP, its activation and its last layer
    "starcoder2": (f"{LAYER}.mlp", "act", "c_proj"),
    "falcon": ("transformer.h.0.mlp", "act", "dense_4h_to_h"),
    "bloom": ("transformer.h.0.mlp", "gelu_impl", "dense_4h_to_h"),
}


def any_layers(layout):
    return lambda: (*layout(), r"(.*(_proj|c_fc|dense\w*|query_key_value))\.weight")


def with_activation_scales(folder, kind):
    packed, floats = written(folder, any_layers(awq), kind)
    mlp, activation, last = UNGATED[kind]
    weight = f"{mlp}.{last}.weight"
    scales = 2.0 ** torch.randint(-2, 3, checkpoints.load(floats)[weight].shape[1:]).half()
    checkpoints.edit_tensors(
        packed, lambda tensors: tensors.update({f"{mlp}.{activation}.scales": scales})
    )
    checkpoints.edit_tensors(floats, lambda tensors: tensors[weight].div_(scales))
    return packed, floats


@pytest.mark.parametrize("kind", UNGATED)
def test_awq_scales_the_activation_of_an_mlp_without_a_gate(tmp_path, kind):
    packed, floats = with_activation_scales(tmp_path, kind)
    model = tegula.torch.from_pretrained(packed)
    assert_within_rounding(model, floats)
    assert_saved_as_loaded(model, packed, tmp_path / "again")
    stock = transformers.AutoModelForCausalLM.from_pretrained(floats, dtype=torch.bfloat16)
    unpatched = tegula.torch.unpatch(pickle.loads(pickle.dumps(model)))
    torch.testing.assert_close(unpatched.state_dict(), stock.state_dict(), rtol=0, atol=0)
    assert all(weight.requires_grad for weight in unpatched.parameters())


def test_an_adapter_after_a_scaled_activation_means_the_same_when_unpatched(tmp_path):
    peft = pytest.importorskip("peft")
    packed, _ = with_activation_scales(tmp_path, "starcoder2")
    load = partial(tegula.torch.from_pretrained, packed, dtype=torch.float32)
    config = peft.LoraConfig(r=4, target_modules=["c_proj"], init_lora_weights=False)
    model = peft.get_peft_model(load(), config)
    assert_close = partial(torch.testing.assert_close, expected=logits(model), rtol=0, atol=1e-4)
    tegula.torch.unpatch(model).save_pretrained(tmp_path / "adapter")
    for base in load(), tegula.torch.unpatch(load()):
        assert_close(logits(peft.PeftModel.from_pretrained(base, tmp_path / "adapter")))
    merged = model.merge_and_unload()
    merged.save_pretrained(tmp_path / "merged")
    assert_close(logits(transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "merged")))
    merged.load_state_dict(merged.state_dict())
    assert_close(logits(merged))


def test_a_layer_that_the_model_keeps_in_float32_is_so(tmp_path):
    config = transformers.T5Config(d_model=32, d_ff=64, d_kv=8, num_layers=1, vocab_size=48)
    transformers.T5Model(config).half().save_pretrained(tmp_path / "stock")
    packed, floats = checkpoints.write(
        tmp_path / "stock", tmp_path, *gptq(), r"(.*\.w[io])\.weight"
    )
    model = tegula.torch.unpatch(tegula.torch.from_pretrained(packed, dtype=torch.float16))
    stock = transformers.T5Model.from_pretrained(floats, dtype=torch.float16)
    types = [{name: w.dtype for name, w in one.named_parameters()} for one in (model, stock)]
    assert types[0] == types[1] and torch.float32 in types[0].values()


def test_a_tensor_that_transformers_moves_out_of_the_experts_is_loaded(tmp_path):
    packed, floats = written(tmp_path, block_fp8, "laguna")
    assert any(".experts.e_score" in name for name in checkpoints.load(packed))
    assert_within_rounding(tegula.torch.from_pretrained(packed), floats)


def test_packed_layers_are_not_offloaded(tmp_path):
    packed, _ = written(tmp_path, gptq)
    places = {"model": "disk", "lm_head": "cpu"}
    with pytest.raises(ValueError, match="_proj would be offloaded"):
        tegula.torch.from_pretrained(packed, device_map=places, offload_folder=tmp_path / "disk")


def test_a_layer_that_must_hold_floats_is_saved_and_loaded_in_its_layout(tmp_path):
    packed, _ = written(tmp_path, any_layers(lambda: gptq(desc_act=True)), "bloom")
    model = tegula.torch.from_pretrained(packed)
    weight = model.transformer.h[0].mlp.dense_4h_to_h.weight
    assert weight.is_floating_point()
    assert_saved_as_loaded(model, packed, tmp_path / "again")
    assert copy.deepcopy(model).half().float().state_dict().keys() == model.state_dict().keys()

    state, expected = model.state_dict(), logits(model)
    weight.data[0, 0] += 1
    with pytest.raises(ValueError, match="dense_4h_to_h.weight has changed"):
        model.state_dict()
    model.load_state_dict(state)
    assert_equal(logits(model), expected)


@pytest.mark.parametrize(
    ("layout", "names"),
    [
        (
            lambda: compressed_tensors("FP8"),
            ["self_attn.k_scale", "self_attn.v_scale", "self_attn.k_proj.output_scale"],
        ),
        (block_fp8, ["mlp.up_proj.activation_scale"]),
    ],
)
def test_scales_that_quantise_activations_are_saved_again(tmp_path, layout, names):
    packed, floats = written(tmp_path, layout)
    scales = {f"{LAYER}.{name}": torch.rand(1) for name in names}
    checkpoints.edit_tensors(packed, lambda tensors: tensors.update(scales))
    model, info = tegula.torch.from_pretrained(packed, output_loading_info=True)
    assert not info["unexpected_keys"]
    assert_within_rounding(model, floats)
    assert_saved_as_loaded(model, packed, tmp_path / "again")
    assert tegula.torch.unpatch(model).state_dict().keys() == checkpoints.load(floats).keys()


def mixed_schemes(targets=(r"re:.*down_proj$",)):
    """The tensors of both have the same shapes, but for the zero points."""
    config, symmetric = compressed_tensors("W4A16", group_size=32)
    other, lopsided = compressed_tensors("W4A16_ASYM", group_size=32)
    config["config_groups"]["group_1"] = other["config_groups"]["group_0"] | {"targets": targets}
    return config, {"down_proj": lopsided, "": symmetric}


def mixed_widths():
    config, narrow = compressed_tensors("W4A16", group_size=32)
    other, wide = compressed_tensors("W8A16", group_size=32, strategy="group")
    targets = {"targets": [f"{LAYER}.self_attn.o_proj", "re:.*experts.*down_proj"]}
    config["config_groups"]["group_1"] = other["config_groups"]["group_0"] | targets
    return config, {"o_proj": wide, "w2": wide, "": narrow}


def mixed_gptq():
    config, usual = gptq(sym=True)
    changes = {"bits": 8, "group_size": 16, "sym": False}
    config["dynamic"] = {"-:.*lm_head": {}, r"+:.*\.down_proj": changes}
    return config, {"down_proj": gptq(**changes)[1], "": usual}


@pytest.mark.parametrize(
    ("layout", "kind"), [(mixed_schemes, "llama"), (mixed_widths, "mixtral"), (mixed_gptq, "llama")]
)
def test_each_layer_has_the_scheme_that_targets_it(tmp_path, layout, kind):
    packed, floats = written(tmp_path, layout, kind)
    model = tegula.torch.from_pretrained(packed)
    assert_within_rounding(model, floats)
    assert_saved_as_loaded(model, packed, tmp_path / "again")


def test_another_layers_scheme_never_stands_in(tmp_path):
    packed, _ = written(tmp_path, mixed_schemes)
    name = f"{LAYER}.mlp.down_proj.weight_zero_point"
    checkpoints.edit_tensors(packed, lambda tensors: tensors.pop(name))
    with pytest.raises(ValueError, match=f"{name} is missing"):
        tegula.torch.from_pretrained(packed)
    config, _ = mixed_schemes(["Embedding"])
    config["config_groups"]["group_0"]["targets"] = ["re:.*self_attn"]
    checkpoints.edit_config(packed, quantization_config=config)
    with pytest.raises(ValueError, match="no group of the configuration targets it"):
        tegula.torch.from_pretrained(packed)


def test_a_bias_that_an_expert_cannot_have_is_refused_unless_it_is_zero(tmp_path):
    packed, floats = written(tmp_path, gptq, "mixtral")
    name = f"{LAYER}.block_sparse_moe.experts.1.w2.bias"
    checkpoints.edit_tensors(packed, lambda tensors: tensors.update({name: torch.zeros(64)}))
    assert_within_rounding(tegula.torch.from_pretrained(packed), floats)
    checkpoints.edit_tensors(packed, lambda tensors: tensors[name].add_(1))
    with pytest.raises(ValueError, match=f"{name} is part of a quantised layer"):
        tegula.torch.from_pretrained(packed)


def test_a_global_scale_must_be_able_to_divide(tmp_path):
    packed, _ = written(tmp_path, lambda: compressed_tensors("NVFP4A16"))
    name = f"{LAYER}.mlp.up_proj.weight_global_scale"
    checkpoints.edit_tensors(packed, lambda tensors: tensors[name].fill_(torch.inf))
    with pytest.raises(ValueError, match=f"{name} is inf"):
        tegula.torch.from_pretrained(packed)


def test_a_layer_with_one_output(tmp_path):
    config = checkpoints.tiny_model().config
    config.num_labels = 1
    stock = transformers.AutoModelForSequenceClassification.from_config(config)
    stock.bfloat16().save_pretrained(tmp_path / "stock")
    layout = compressed_tensors("W4A16_ASYM", group_size=32)
    packed, floats = checkpoints.write(tmp_path / "stock", tmp_path, *layout, r"(score)\.weight")
    model = tegula.torch.from_pretrained(packed)
    values = model.score(torch.eye(64, dtype=torch.bfloat16)).T
    assert_equal(values, checkpoints.load(floats)["score.weight"])
    assert_saved_as_loaded(model, packed, tmp_path / "again")
