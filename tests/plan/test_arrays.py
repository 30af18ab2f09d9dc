import numpy as np
import pytest

from wgslfuse.plan.arrays import CODECS


@pytest.mark.parametrize("dtype", CODECS)
def test_a_codec_rounds_to_numbers_and_gives_the_bytes_of_a_buffer(dtype):
    codec, storage = CODECS[dtype], dtype.storage
    ends = (storage.least, storage.largest) if dtype.is_integer else (-3, 3)
    values = np.linspace(*ends, 63).round(0 if dtype.is_integer else 9)
    rounded = codec.round(values)
    np.testing.assert_allclose(rounded, values, rtol=dtype.storage.epsilon)
    data = codec.encode(rounded)
    assert data.dtype == np.uint8 and data.size == dtype.bytes_for(63)
    np.testing.assert_array_equal(codec.decode(data, 63), rounded)
