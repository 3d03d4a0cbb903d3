"""weir for Hugging Face transformers: a context that is larger than the GPU.

model.generate(**inputs, past_key_values=weir.transformers.OffloadedCache(model.config))
"""

from weir.transformers._cache import OffloadedCache

__all__ = ["OffloadedCache"]
