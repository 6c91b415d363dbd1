"""A benchmark's results as text."""

from par_runtime.bench.timing import Summary
from par_runtime.outputs import format_latency_table, format_table


def format_size(case: Summary) -> str:
    return "{}x{}".format(*case["size"])


def _format_sweep(title: str, names: list[str], cases: list[Summary]) -> str:
    stages = [stage for stage in cases[0]["latency_ms"] if stage != "total"] + ["total"]
    rows = [[title, *stages, "total p99", "in target"]]
    for name, case in zip(names, cases, strict=True):
        latency = case["latency_ms"]
        times = [*(latency[stage]["p50"] for stage in stages), latency["total"]["p99"]]
        rows.append([name, *(f"{ms:.2f}" for ms in times), f"{case['within_target']:.0%}"])
    return format_table(rows)


def _format_environment(report: Summary) -> str:
    hardware = report["hardware"]
    versions = ", ".join(f"{name} {version}" for name, version in report["versions"].items())
    return (
        f"{hardware['cpu']}, {hardware['cores']} cores; {hardware['gpu'] or 'no GPU'}\n{versions}"
    )


def _format_verification(check: Summary) -> str:
    size = f" at {format_size(check)}" if check["size"] else ""
    result = "passes" if check["error"] <= check["allowed"] else "FAILS"
    return (
        f"{check['graph']}{size} {result} verification: "
        f"its error is {check['error']:g}, and the limit {check['allowed']:g}"
    )


def format_report(report: Summary) -> str:
    peak_megabytes = report["peak_memory_mb"]
    main_case = [
        f"{format_size(report)}, {report['people']:g} people",
        format_latency_table(report),
        f"{report['frames_per_second']:g} frames a second",
        f"first result {report['startup_seconds']:g} s after launch",
        "peak memory " + (f"{peak_megabytes} MB" if peak_megabytes else "not measured"),
    ]
    sections = [_format_environment(report), "\n".join(main_case)]
    if by_people := report.get("by_people"):
        sections += [
            "p50 in ms, unless the heading says otherwise",
            _format_sweep("people", [f"{case['people']:g}" for case in by_people], by_people),
            _format_sweep("size", list(map(format_size, report["by_size"])), report["by_size"]),
        ]
    sections.append("\n".join(map(_format_verification, report["probe"])))
    return "\n\n".join(sections)


def _format_backend_check(result: Summary) -> str:
    heading = f"--engine {result['engine']} --precision {result['precision']}: {result['status']}"
    if "error" in result:
        return f"{heading}: {result['error']}"
    agreement, timings = result["agreement"], result["timings"]
    names = [f"{t['people']:g} people, {'pinned' if t['pinned'] else 'pageable'}" for t in timings]
    lines = [
        heading,
        *(f"{graph}: {engine}" for graph, engine in timings[0]["engines"].items()),
        *map(_format_verification, result["probe"]),
        f"agrees with the CPU on {agreement['people']:.1%} of people, "
        f"and on the actions of {agreement['actions']:.1%} of those",
        f"warm-up took {result['warmup_seconds']:g} s",
        _format_sweep(f"{format_size(timings[0])}, p50 in ms", names, timings),
    ]
    return "\n".join(lines)


def format_gpu_check(report: Summary) -> str:
    checks = map(_format_backend_check, report["back_ends"])
    return "\n\n".join([_format_environment(report), *checks])
