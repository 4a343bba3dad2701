import pytensor
import pytest


@pytest.fixture(autouse=True)
def _compile_only_in_slow_tests(request):
    mode = pytensor.config.mode if request.node.get_closest_marker("slow") else "FAST_COMPILE"
    with pytensor.config.change_flags(mode=mode):
        yield
