"""Models with packed weights under what users do next: casts, state dicts, adapters, transforms."""

import copy

import checkpoints
import pytest
from checkpoints import gptq, tiny_model, transformers
from loaded_models import TOKENS, assert_within_rounding, logits, written
from torch_cases import assert_equal, needs_gpu, tensor, torch

import tegula.torch  # isort: skip

EXPERT_WEIGHTS = ["experts.gate_up_proj", "experts.down_proj"]


@pytest.fixture(params=["patched", "loaded"])
def mixture(request, tmp_path):
    if request.param == "patched":
        return tegula.torch.patch(tiny_model("mixtral"), weights="int4")
    return tegula.torch.from_pretrained(written(tmp_path, gptq, "mixtral")[0])


def test_unpatch_follows_a_cast(mixture):
    mixture.float().load_state_dict(mixture.state_dict())
    expected = logits(mixture)
    assert {weight.dtype for weight in tegula.torch.unpatch(mixture).parameters()} == {
        torch.float32
    }
    torch.testing.assert_close(logits(mixture), expected, rtol=0, atol=1e-4)


def test_unpatch_leaves_what_peft_froze_and_widened(mixture):
    peft = pytest.importorskip("peft")
    mixture = peft.prepare_model_for_kbit_training(mixture)
    config = peft.LoraConfig(r=4, target_modules=["q_proj"], init_lora_weights=False)
    model = peft.get_peft_model(mixture, config)
    expected = logits(model)
    for name, weight in tegula.torch.unpatch(model).named_parameters():
        assert (weight.requires_grad, weight.dtype) == ("lora_" in name, torch.float32), name
    torch.testing.assert_close(logits(model.merge_and_unload()), expected, rtol=0, atol=1e-4)


def test_unpatch_thaws_only_what_patch_froze():
    model = tiny_model("mixtral")
    model.model.layers[0].mlp.requires_grad_(False)
    model.model.layers[0].self_attn.k_proj.requires_grad_(False)
    before = {name: weight.requires_grad for name, weight in model.named_parameters()}
    tegula.torch.unpatch(tegula.torch.patch(model, weights="int4"))
    assert {name: weight.requires_grad for name, weight in model.named_parameters()} == before


@pytest.mark.parametrize("format", ["int4", "int8", "e4m3", "mxfp4", "nvfp4"])
def test_a_patched_model_loads_its_own_state_unchanged(format):
    model = tegula.torch.patch(tiny_model("mixtral"), weights=format)
    before = [weight.clone() for weight in model.parameters()]
    model.load_state_dict(model.state_dict())
    assert_equal(list(model.parameters()), before)


def test_a_patched_model_quantises_other_weights_that_it_loads():
    model = tiny_model("mixtral")
    state = {name: -weight for name, weight in model.state_dict().items()}
    model.load_state_dict(state)
    other = tegula.torch.patch(tiny_model("mixtral"), weights="int4")
    other.load_state_dict(state)
    assert_equal(logits(other), logits(tegula.torch.patch(model, weights="int4")))


def scaled(state):
    return {name: 2 * one if one.is_floating_point() else one for name, one in state.items()}


def test_a_state_may_come_a_tensor_at_a_time(mixture):
    state, other = scaled(mixture.state_dict()), copy.deepcopy(mixture)
    other.load_state_dict(state)
    for name, one in state.items():
        assert not mixture.load_state_dict({name: one}, strict=False).unexpected_keys
    assert_equal(logits(mixture), logits(other))


def test_what_is_saved_is_what_the_model_holds(tmp_path):
    model = tegula.torch.from_pretrained(written(tmp_path, gptq, "qwen3_moe")[0])
    before = copy.deepcopy(model.state_dict())
    state = {name: one for name, one in model.state_dict().items() if "experts" in name}
    state = {name: one.mul_(2) for name, one in state.items() if "scales" in name}
    state["model.layers.0.mlp.experts.3.down_proj.scales"] = torch.ones(1)
    with pytest.raises(ValueError, match="3.down_proj.scales"):
        model.load_state_dict(state, strict=False)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_a_state_is_assigned_to_a_model_on_the_meta_device(mixture):
    mixture.load_state_dict(state := scaled(mixture.state_dict()))
    expected, buffers = logits(mixture), mixture.model.rotary_emb
    mixture.model.rotary_emb = None
    mixture.to("meta").load_state_dict(state, assign=True)
    mixture.model.rotary_emb = buffers
    assert_equal(logits(mixture), expected)


@needs_gpu
def test_an_assigned_state_leaves_packed_weights_on_their_gpu(mixture, monkeypatch):
    monkeypatch.setattr("tegula._torch_offered.must_wait", lambda _: True)
    state, other = scaled(mixture.cuda().state_dict()), copy.deepcopy(mixture)
    other.load_state_dict(state)
    mixture.load_state_dict(state, assign=True)
    assert all(weight.is_cuda for weight in mixture.parameters())
    assert_equal(logits(mixture), logits(other))


def test_assigned_floats_bring_their_type():
    model = tegula.torch.patch(tiny_model("mixtral"), weights="int4")
    model.load_state_dict(tiny_model("mixtral", torch.float16).state_dict(), assign=True)
    assert {weight.dtype for weight in tegula.torch.unpatch(model).parameters()} == {torch.float16}


def test_packed_bytes_are_not_cast(mixture):
    with pytest.raises(TypeError, match="packed weights are bytes"):
        mixture.type(torch.bfloat16)


def test_a_weight_that_is_read_from_far_above_stays_floats():
    config = transformers.RwkvConfig(hidden_size=32, num_hidden_layers=2, vocab_size=48)
    model = tegula.torch.patch(transformers.RwkvForCausalLM(config).eval(), weights="int8")
    block = model.rwkv.blocks[0]
    assert block.feed_forward.value.weight.is_floating_point()
    assert isinstance(block.attention.value, tegula.torch.PackedLinear)
    assert logits(model).isfinite().all()


@pytest.mark.parametrize("target", ["attn.c_proj", "c_attn"])
def test_an_adapter_merges_into_a_layer_that_is_stored_transposed(target):
    peft = pytest.importorskip("peft")
    config = transformers.GPT2Config(n_embd=32, n_layer=1, n_head=2, vocab_size=48)
    model = tegula.torch.patch(transformers.GPT2LMHeadModel(config), weights="int8")
    adapter = peft.LoraConfig(r=4, target_modules=[target], init_lora_weights=False)
    model = peft.get_peft_model(model, adapter).eval()
    expected = logits(model)
    merged = tegula.torch.unpatch(model).merge_and_unload()
    torch.testing.assert_close(logits(merged), expected, rtol=0, atol=1e-5)


def test_unpatch_thaws_nothing_under_adapters_of_any_kind():
    peft = pytest.importorskip("peft")
    for config in (
        peft.IA3Config(target_modules=["down_proj"], feedforward_modules=["down_proj"]),
        peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2),
    ):
        model = peft.get_peft_model(tegula.torch.patch(tiny_model(), weights="int4"), config)
        trained = model.get_nb_trainable_parameters()[0]
        assert tegula.torch.unpatch(model).get_nb_trainable_parameters()[0] == trained


def test_a_model_is_saved_whole_after_one_layer_is_unpatched(tmp_path):
    packed, floats = written(tmp_path, gptq)
    model = tegula.torch.from_pretrained(packed)
    tegula.torch.unpatch(model.model.layers[0].mlp)
    model.save_pretrained(tmp_path / "again")
    assert "model.layers.0.mlp.up_proj.weight" in checkpoints.load(tmp_path / "again")
    assert_within_rounding(tegula.torch.from_pretrained(tmp_path / "again"), floats)


def test_experts_that_have_an_adapter_stay_floats():
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(
        r=4, target_modules=["q_proj"], target_parameters=EXPERT_WEIGHTS, init_lora_weights=False
    )
    model = peft.get_peft_model(tiny_model("qwen3_moe"), config)
    experts = model.base_model.model.model.layers[0].mlp
    x = tensor(1, 3, 64).bfloat16()
    expected = experts(x)
    assert "packed int8" in tegula.torch.report(tegula.torch.patch(model, weights="int8"))
    assert_equal(experts(x), expected)
    model(TOKENS, labels=TOKENS).loss.backward()
    assert all(weight.grad.any() for weight in model.parameters() if weight.requires_grad)


def test_an_adapter_for_packed_experts_is_never_dropped(mixture):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(r=4, target_modules=["q_proj"], target_parameters=EXPERT_WEIGHTS)
    with pytest.raises(ValueError, match="ParamWrapper"):
        peft.get_peft_model(mixture, config)


@pytest.mark.parametrize("part", ["self_attn.q_proj", "mlp"])
def test_transforms_give_the_derivatives_of_the_floats(mixture, part):
    layer = mixture.float().get_submodule(f"model.layers.0.{part}")
    x, tangent = torch.randn(2, 1, 3, 64)

    def derivatives():
        return torch.func.jvp(layer, (x,), (tangent,)), torch.func.vjp(layer, x)[1](tangent)

    found = derivatives()
    tegula.torch.unpatch(mixture).set_experts_implementation("eager")
    torch.testing.assert_close(found, derivatives())


@pytest.mark.parametrize("width", [63, 65])
def test_activation_order_does_not_hide_a_wrong_width(tmp_path, width):
    model = tegula.torch.from_pretrained(written(tmp_path, lambda: gptq(desc_act=True))[0])
    with pytest.raises(ValueError, match=f"{width} columns"):
        model.model.layers[0].mlp.up_proj(tensor(2, width).bfloat16())
