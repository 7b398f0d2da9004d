"""Models of real widths with random weights, and their inputs."""

import copy
from functools import partial
from typing import Any

import tegula.torch
import torch
import transformers
from torch import Tensor

from whole_models.settings import DEVICE, sized


def decoder(kind: str, width: int, inner: int, heads: int, layers: int, **others: Any) -> Any:
    settings = {
        "hidden_size": sized(width, 32),
        "intermediate_size": sized(inner, 48),
        "num_attention_heads": sized(heads, 2),
        "num_key_value_heads": sized(heads // 4, 1),
        "num_hidden_layers": sized(layers, 1),
        # Cut with the depth, so that the head keeps about its share of the work.
        "vocab_size": sized(32064, 96),
        "max_position_embeddings": 8192,
    }
    special = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}
    return transformers.AutoConfig.for_model(kind, **{**settings, **special, **others})


llama_8b = partial(decoder, "llama", 4096, 14336, 32)
llama_1b = partial(decoder, "llama", 2048, 8192, 32, 4)


def gpt2(words: int = 50257) -> Any:
    dropouts = dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), 0.0)
    sizes = {"n_embd": sized(768, 48), "n_layer": sized(12, 1), "vocab_size": sized(words, 96)}
    return transformers.GPT2Config(**sizes, **dropouts)


def encoder(kind: str) -> Any:
    sizes = {"hidden_size": sized(768, 48), "intermediate_size": sized(3072, 48)}
    return transformers.AutoConfig.for_model(kind, num_hidden_layers=sized(12, 1), **sizes)


def built(config: Any, dtype: torch.dtype = torch.bfloat16, has_head: bool = True) -> Any:
    maker = transformers.AutoModelForCausalLM if has_head else transformers.AutoModel
    torch.manual_seed(0)
    with torch.device(DEVICE):
        return maker.from_config(config, dtype=dtype).eval()


def twins(model: Any, precision: Any = None, fuse_loss: bool = False) -> tuple[Any, Any]:
    shared = {id(weight): weight for weight in model.parameters()}
    return model, tegula.torch.patch(
        copy.deepcopy(model, shared), precision=precision, fuse_loss=fuse_loss
    )


class LowRankAdapter(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """LoRA as it is usually trained: two thin float32 layers beside a frozen one."""

    def __init__(self, frozen: Any, rank: int = 16) -> None:
        super().__init__()
        self.frozen = frozen
        self.narrow = torch.nn.Linear(frozen.in_features, rank, bias=False, device=DEVICE)
        self.widen = torch.nn.Linear(rank, frozen.out_features, bias=False, device=DEVICE)

    def forward(self, x: Tensor) -> Any:
        y = self.frozen(x)
        return (y + self.widen(self.narrow(x.float()))).to(y.dtype)


def adapted(model: Any) -> Any:
    for owner in list(model.requires_grad_(False).model.modules()):
        for name, layer in owner.named_children():
            if isinstance(layer, torch.nn.Linear):
                setattr(owner, name, LowRankAdapter(layer))
    return model


def tokens(batch: int, length: int) -> Tensor:
    return torch.randint(2, sized(30000, 96), (batch, length), device=DEVICE)


def last_logits(model: Any, prompt: Tensor) -> Any:
    with torch.no_grad():
        return model(prompt, logits_to_keep=1).logits
