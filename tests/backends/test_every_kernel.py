import pytest


@pytest.mark.emulated
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_sanitizer_sees_every_kernel():
    """A new kernel needs a call in every_kernel.py that reaches it."""
    from tests.backends.every_kernel import kernels_left_out

    assert kernels_left_out() == []
