"""The ops that the first release had.

A step that is one word calls one of these, even if a value has its name. With any later op it goes
on from the value, as it did before that op was added.
"""

_NAMES = """
abs add ceil clamp concat conv2d cos div elu eq erf exp floor ge gelu gt hardsigmoid hardswish
layer_norm le leaky_relu linear log log1p log_softmax logsumexp lt matmul matvec max maximum mean
min minimum mish mul ne neg permute pow reciprocal relu reshape rms_norm round rsqrt scale sigmoid
sign silu sin softmax softplus sqrt square stack sub sum tanh transpose var where
"""
FIRST_OPS = frozenset(_NAMES.split())
