import numpy as np
import pytest

from wgslfuse.plan.arrays import CODECS
from wgslfuse.plan.dtypes import DType


@pytest.mark.parametrize("dtype", DType)
def test_a_codec_rounds_to_numbers_and_gives_the_bytes_of_a_buffer(dtype):
    codec, values = CODECS[dtype], np.linspace(-3, 3, 64)
    rounded = codec.round(values)
    np.testing.assert_allclose(rounded, values, rtol=dtype.storage.epsilon)
    data = codec.encode(rounded)
    assert data.dtype == np.uint8 and data.size == dtype.bytes_for(64)
    np.testing.assert_array_equal(codec.decode(data, 64), rounded)
