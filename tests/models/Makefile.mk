# Tests of weir.torch and weir.transformers.
