"""Where the models run, and at what size."""

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

is_tiny = False


def sized(real: int, tiny: int) -> int:
    return tiny if is_tiny else real
