import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from providers.replies.usage import Usage
from proxy.metrics import Metrics
from proxy.report import Report


def recorded(*reports):
    metrics = Metrics()
    for fields in reports:
        metrics.record(Report(plan="p", time=0, tenant="t", **{"status": 200, "model": "m"} | fields))
    return [s for family in text_string_to_metric_families(metrics.render().decode()) for s in family.samples]


def total(samples, name, **labels):
    return sum(s.value for s in samples if s.name == f"prefixd_{name}" and labels.items() <= s.labels.items())


def test_clients_cannot_grow_the_labels():
    refused = [{"model": "typo", "status": 404}, {"model": 'a"\n\ud835'}]
    samples = recorded(*refused, *({"model": f"m{number}"} for number in range(500)))
    models = {sample.labels["model"] for sample in samples if "model" in sample.labels}
    assert models == {"other", *(f"m{number}" for number in range(64))}
    assert total(samples, "requests_total") == 502


def test_our_own_calls_are_all_cost_and_no_saving():
    samples = recorded({"cost": 1, "direct_cost": 4}, {"cost": 2, "own": True}, {})
    names = ("cost_dollars_total", "direct_cost_dollars_total", "unpriced_requests_total")
    assert [total(samples, name) for name in names] == [3, 4, 1]


def test_a_plan_is_counted(expect_errors):
    expect_errors("planner error: marks")
    plan = {
        "lanes": {"tools": 7},
        "reset": "tools_changed",
        "trip": "bytes",
        "compaction": "vetoed: too small",
    }
    samples = recorded(
        plan | {"limits": {"bytes": 9}, "usage": Usage(cache_read=5), "planner_errors": ["marks"]}
    )
    assert total(samples, "lane_tokens_total", lane="tools") == 7
    assert total(samples, "tokens_total", **{"class": "cache_read"}) == 5
    assert total(samples, "guard_limit", guard="bytes") == 9
    assert total(samples, "resets_total", reason="tools_changed") == 1
    assert total(samples, "guard_trips_total", guard="bytes") == 1
    assert total(samples, "compactions_total", result="vetoed") == 1
    assert total(samples, "planner_errors_total", stage="marks") == 1


def test_the_manual_lists_exactly_the_metrics_that_exist():
    exported = set(re.findall(r"# TYPE prefixd_(\w+)", Metrics().render().decode()))
    tables = (Path(__file__).parents[2] / "docs/metrics.md").read_text().partition("## Endings")[0]
    assert set(re.findall(r"^\| `(\w+)`", tables, re.M)) == {
        n for n in exported if not n.endswith("_created")
    }
