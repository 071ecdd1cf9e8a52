"""The README's own commands lead from a checkout to a Deployment that scales, and what they push can be signed."""

import json
import os
import re

from jobs.celery_timed import TimedTasks
from suite.api import Json
from suite.cluster import ROOT
from suite.node import REGISTRY
from suite.processes import run as execute
from suite.stage import Stage
from suite.waiting import check, until

STORES = ("redis",)
NEEDS = "node"
"""And to run alone, since its commands take in every Deployment of the cluster."""
WORKER = ("python", "-m", "celery", "-A", "jobs.celery_app", "worker", "-P", "threads", "-c", "4")
JOBS = 400


def run(stage: Stage) -> str:
    tasks, fleet = TimedTasks(stage.store.outside_url, 0), stage.fleet(replicas=1, pod=stage.pod(WORKER, grace=30))
    tasks.add(-1, 0.1)
    until("the worker to have worked", tasks.done)

    section = (ROOT / "README.md").read_text().partition("## Scale a Deployment")[2].partition("\n## ")[0]
    settings, commands = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    own = {"REGISTRY": f"{REGISTRY}/team", "QUEUE_URL": stage.store.url}
    check(re.findall(r"^(\w+)=", settings, re.MULTILINE) == list(own), f"the README sets others than {list(own)}")
    env = os.environ | own | {"KUBECONFIG": str(stage.api.kubeconfig)}
    try:
        execute("bash", "-euo", "pipefail", "-c", commands, cwd=ROOT, env=env)
    finally:
        (ROOT / "scalers.yaml").unlink(missing_ok=True)
    fleet.wait_until_watched()

    for number in range(JOBS):
        tasks.add(number, 2)
    until("every job to be done", lambda: tasks.done() > JOBS, 180)
    fleet.reaches(0, 180)
    check(max(fleet.counts) > 1, "the fleet did not grow")
    return f"replicas {fleet.path}; {signed(stage, own['REGISTRY'])}"


def signed(stage: Stage, registry: str) -> str:
    """A key stands in for a workflow's identity, and nothing goes to a transparency log."""
    stage.folder.mkdir()
    options: Json = {"cwd": stage.folder, "env": os.environ | {"COSIGN_PASSWORD": ""}}
    execute("cosign", "generate-key-pair", **options)
    key = ("--key", stage.folder / "cosign.key", "--use-signing-config=false", "--tlog-upload=false")
    execute(ROOT / "scripts/release/attest", registry, *key, **options)

    dist, public = ROOT / "dist", ("--key", stage.folder / "cosign.pub", "--insecure-ignore-tlog")
    image, chart = (dist / "digests.txt").read_text().split()
    execute("cosign", "verify", *public, image, chart)
    execute("cosign", "verify-attestation", *public, "--type=spdxjson", image)
    execute("cosign", "verify-blob", *public, "--bundle", dist / "SHA256SUMS.sigstore.json", dist / "SHA256SUMS")
    execute("sha256sum", "--check", "SHA256SUMS", cwd=dist)
    packages = [each["name"] for each in json.loads(next(dist.glob("*.spdx.json")).read_text())["packages"]]
    check("rustls" in packages, "the SBOM lacks the crates")
    return f"the image, the chart, the checksums and an SBOM of {len(packages)} packages were signed and verified"
