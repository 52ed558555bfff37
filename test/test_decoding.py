import numpy as np
import pytest

import recording_makers as makers
from cairn_core import decoding
from cairn_core.errors import InputError
from recording_makers import START_NS


@pytest.mark.parametrize("little_endian", [True, False])
def test_an_imus_message_is_decoded_at_every_alignment(little_endian):
    for length in range(17):
        message = makers.imu(frame="x" * length)
        cdr = bytes(makers.TYPES.serialize_cdr(message, message.__msgtype__, little_endian=little_endian))
        expected = (START_NS, (0.1, 0.2, 0.3), (1, 2, 9.8))
        assert decoding.decode_serialized_imu(cdr) == expected
        with pytest.raises(InputError, match="damaged"):
            decoding.decode_serialized_imu(cdr[:-1])


def test_gnss_has_sigmas_only_where_the_receiver_knows_them():
    assert decoding.decode_gnss(makers.gnss()) == (START_NS, 47, 8, 450, (2, 3, 4))
    assert decoding.decode_gnss(makers.gnss(status=-1)) is None
    for unknown in (makers.gnss(covariance_type=0), makers.gnss(variances=(-1, 1, 1))):
        assert np.isnan(decoding.decode_gnss(unknown).sigma_m).all()
