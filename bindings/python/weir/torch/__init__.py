"""weir for PyTorch: models that are larger than the GPU, and copies inside compiled code.

handle = weir.torch.offload(model, "cuda", memory=4 << 30)
"""

from weir.torch._link import Link
from weir.torch._offload import Offload, offload
from weir.torch._operators import copy_, copy_batch_, copy_pages_

__all__ = ["Link", "Offload", "copy_", "copy_batch_", "copy_pages_", "offload"]
