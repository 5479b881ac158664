"""What speech models rely on, beyond branches and loops."""

import numpy as np

from tests.models.small import Small


def test_a_steady_signal_has_a_phase(tmp_path, simulate):
    """In the last bin of a steady signal, the terms of the real part cancel exactly."""
    case = Small(
        """(float[1,8,1] x) => (bins) <int64 hop={2}, int64 size={4}> {
            bins=STFT(x,hop,"",size) }""",
        [[(1, 8, 1)], [np.zeros((1, 8, 1), "float32")]],
    )
    case.check(tmp_path)
    library = case.compile(tmp_path)
    assert library.run({"x": np.ones((1, 8, 1), "float32")})["bins"][..., 0].all()
    assert not library.run({"x": np.zeros((1, 8, 1), "float32")})["bins"].any()
