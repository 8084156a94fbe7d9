from proxy.app import create_app
from proxy.settings import Settings
from tests.support import RunningProxy

# Each route with a parameter comes before the fixed ones that it could hide.
PATHS = """
    /prefixd/v1/checkpoints/x /prefixd/v1/checkpoints/search?q=x /prefixd/v1/memories/x
    /prefixd/v1/memories/export /prefixd/v1/checkpoints/ /prefixd/v1/tenants/x /prefixd/v1/nothing
    /prefixd/static/vendor/chart.LICENSE.md /prefixd /prefixd/ / /healthz
""".split()  # noqa: SIM905


def test_routes_added_on_demand_answer_as_those_added_at_start(start_proxy, proxy_settings, request):
    whole, cheap = RunningProxy(create_app(Settings(**proxy_settings({})))), start_proxy()
    request.addfinalizer(whole.stop)
    for path in PATHS:
        expected, found = (proxy.http.get(path) for proxy in (whole, cheap))
        assert (found.status_code, found.text) == (expected.status_code, expected.text), path
    assert cheap.app.openapi() == whole.app.openapi()
