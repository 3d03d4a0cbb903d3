"""Checkpoints in the safetensors format: from files into a model's own tensors, and back.

weir.checkpoint.load("model/", model.state_dict())
weir.checkpoint.save("model/model.safetensors", model.state_dict())
"""

from weir.checkpoint._load import Unmatched, load
from weir.checkpoint._open import Checkpoint, open
from weir.checkpoint._save import save

__all__ = ["Checkpoint", "Unmatched", "load", "open", "save"]
