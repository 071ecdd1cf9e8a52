"""A race in which KEDA, the HPA and Celery keep every default."""

import json
from collections.abc import Sequence

from jobs.celery_timed import CONCURRENCY
from suite.cluster import Scaler
from suite.race import GRACE, Jobs, Race, Result, draw_jobs, history
from suite.stage import Stage
from suite.waiting import check

FIDELITY = 0.15
"""How far the simulator's worker-seconds may be from the real ones."""
START = 5
"""What jobweir and the simulator are told. A worker really takes from 2 s, alone, to 9 s beside others that start."""


def race(
    stage: Stage, worker: str, traffic: Sequence[tuple[float, float]], job: float, wait: int, pool: int | None = None
) -> tuple[Result, list[str]]:
    """Gives jobweir's decisions too. It is told no job time, while KEDA's list length is set from the true one."""
    workload = {"kind": "celery", "queues": "celery", "workerPattern": "*", "targetWaitSeconds": wait}
    workload |= {"concurrency": CONCURRENCY, "startupSeconds": START}
    scaler = stage.start_scaler(config={"workloads": {"timed": workload}})
    # The jobs that one worker starts in half the wait, which leaves the other half for the fleet to grow.
    length = {"listLength": str(round(wait / 2 * CONCURRENCY / job))}
    jobs = draw_jobs(traffic, job)
    result = Race(worker, wait, stage.trigger(workload="timed"), built_in=length).run(stage, jobs)
    start = json.loads(scaler.get("/v1/workloads/timed")[0])["measured"]["startupSeconds"]
    result.lines.append(f"a worker's start was measured as {start} s")
    keys = [f"targetWaitSeconds={wait}", f"builtInTarget={length['listLength']}"]
    simulate(scaler, jobs, result, *keys, *([f"incidents=dependency {pool}"] if pool else []))
    return result, history(scaler, "timed", result.began)


def simulate(scaler: Scaler, jobs: Jobs, result: Result, *keys: str) -> None:
    """Plays the same jobs through the simulator, which has to come close to what both fleets really cost."""
    trace = "arrival,duration_seconds\n" + "".join(f"{at:.3f},{seconds:.3f}\n" for at, seconds in jobs)
    workers = [f"concurrency={CONCURRENCY}", "prefetchMultiplier=4", f"startupSeconds={START}", "hidden=oldest"]
    platform = ["minReplicas=0", "maxReplicas=100", f"graceSeconds={GRACE}"]
    printed = json.loads(scaler.run("simulate", "--json", "/dev/stdin", *workers, *platform, *keys, stdin=trace))
    runs = {each["signal"]: each for each in printed["signals"]}
    ratios = []
    for signal, cost in zip(("jobweir", "listLength"), result.costs, strict=True):
        seconds, wait = runs[signal]["workerSeconds"], runs[signal]["p95WaitSeconds"]
        ratios.append(seconds / cost)
        result.lines.append(
            f"{signal}, simulated: p95 wait {wait:.1f} s, {seconds:.0f} worker-seconds ({ratios[-1]:.2f})"
        )
    if best := runs.get("bestListLength"):
        result.lines.append(f"{best['label']}, simulated: {best['workerSeconds']:.0f} worker-seconds")
    check(all(abs(ratio - 1) <= FIDELITY for ratio in ratios), "\n  ".join(["the simulator is off", *result.lines]))
