"""What the tests of weir.torch and weir.transformers share. Every device is checked for races."""

import functools
import os
import sys
import warnings
from pathlib import Path

os.environ["WEIR_CHECK"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "python"))

import harness
from harness import Skip, finish, need, need_for_all, raises, weir

__all__ = ["Skip", "finish", "need", "need_for_all", "raises", "same", "test", "torch", "weir"]

warnings.filterwarnings("ignore", "`past_key_values` is deprecated")  # 5.17 has no other name.
torch = need_for_all("torch")
torch.set_num_threads(1)
if torch.cuda.is_available():
    torch.backends.cuda.enable_cudnn_sdp(False)  # It plans anew for every length.


def test(function=None, *, over=((),)):
    """Adds a test on each device, which it gets as a torch.device. A race fails it."""
    if function is None:
        return lambda function: test(function, over=over)

    def run(device, *arguments):
        if device.backend != "host" and not torch.cuda.is_available():
            raise Skip("this PyTorch has no GPU")
        torch.manual_seed(0)
        try:
            function(torch.device("cpu" if device.backend == "host" else "cuda:0"), *arguments)
        finally:
            races = device.take_races()
        assert not races, races

    if os.environ.get("WEIR_TEST_FILTER", "") in function.__name__:
        harness.test(functools.update_wrapper(run, function, updated=()), over=over)
    return function


def same(actual, expected):
    """Offloading changes no bit."""
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
