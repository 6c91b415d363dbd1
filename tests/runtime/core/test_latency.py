from par_runtime.core import LatencyLog, Stopwatch


def test_a_stopwatch_reports_every_stage_and_no_more_than_the_total():
    stopwatch = Stopwatch(("pose",))
    stopwatch.lap("pose")
    latency_ms = stopwatch.stop()
    stages = ["total", "preprocess", "backbone", "track", "graph", "cluster", "dann", "pose"]
    assert list(latency_ms) == stages
    assert latency_ms["graph"] == 0 <= latency_ms["pose"] <= latency_ms["total"]


def test_a_report_has_percentiles_and_the_fraction_within_the_target():
    log = LatencyLog()
    for total in range(101):
        log.add({"total": total, "track": 1}, decode_ms=2)
    report = log.report({})
    assert list(report["latency_ms"]) == ["track", "total", "decode"]
    assert report["latency_ms"]["total"] == {"p50": 50, "p95": 95, "p99": 99, "max": 100}
    assert report["within_target"] == 2 / 101
