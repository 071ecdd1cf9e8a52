"""The images. jobweir's is the Dockerfile's, and the others are made of this machine's files."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from suite.cluster import ROOT, SCALER_IMAGE, WORKER_IMAGE, store_image
from suite.processes import run
from suite.waiting import check, until

PAUSE_IMAGE = "jobweir-e2e-pause:e2e"
# By its path, or BusyBox's shell would run its own setpriv, which cannot change the user.
POSTGRES = """mkdir -p $PGDATA && chown nobody $PGDATA && as='/bin/setpriv --reuid nobody --regid 65534 --clear-groups'
[ -f $PGDATA/PG_VERSION ] || {
    $as initdb -U postgres -A trust --no-sync --no-locale -E UTF8 && echo 'host all all all trust' >>$PGDATA/pg_hba.conf
}
exec $as postgres --listen_addresses='*' --unix_socket_directories= --fsync=off
"""


def found(program: str) -> Path:
    path = shutil.which(program)
    check(path, f"{program} is not on PATH")
    return Path(str(path))


class Image:
    def __init__(self, folder: Path) -> None:
        self.folder, self.root = folder, folder / "root"
        for name in ("bin", "tmp", "etc"):
            (self.root / name).mkdir(parents=True)
        self.add_program(found("busybox"))
        for name in ("sh", "true", "mkdir", "chown"):
            (self.root / "bin" / name).symlink_to("busybox")
        (self.root / "etc/passwd").write_text("root:x:0:0::/:\nnobody:x:65534:65534::/tmp:\n")

    def add(self, source: Path, target: str = "", leaving: Iterable[str] = ()) -> None:
        """A file or a folder, with the libraries that it loads."""
        copy = self.root / (target or str(source)).lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            ignore = shutil.ignore_patterns(*leaving)
            shutil.copytree(source, copy, ignore=ignore, ignore_dangling_symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy2(source, copy)
        files = [source / file.relative_to(copy) for file in copy.rglob("*.so")] if source.is_dir() else [source]
        loaded = subprocess.run(["ldd", *files], capture_output=True, text=True).stdout
        for library in set(re.findall(r"(/\S+) \(0x", loaded)):
            if not (copy := self.root / library.lstrip("/")).exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(library, copy)

    def add_program(self, program: Path, name: str = "") -> None:
        self.add(program, f"/bin/{name or program.name}")

    def load(self, name: str, *lines: str, command: Iterable[str]) -> None:
        run("chmod", "-R", "a+rX", self.root)
        (self.root / "tmp").chmod(0o1777)
        recipe = ["FROM scratch", "COPY root /", "ENV PATH=/bin", *lines, f"ENTRYPOINT {json.dumps(list(command))}"]
        (self.folder / "Dockerfile").write_text("\n".join(recipe))
        load(name, self.folder / "image.tar", self.folder)


def load(name: str, archive: Path, context: Path, *options: str) -> None:
    image = run("buildah", "build", "--quiet", "--format=docker", *options, context).split()[-1]
    run("buildah", "push", "--quiet", image, f"docker-archive:{archive}:{name}")
    run("ctr", "--namespace=k8s.io", "images", "import", archive)


def load_images(work: Path) -> None:
    until("containerd", Path("/run/containerd/containerd.sock").exists)
    pause, redis, postgres, worker = (Image(work / name) for name in ("pause", "redis", "postgres", "worker"))
    load(SCALER_IMAGE, work / "jobweir.tar", ROOT, "--build-arg=BINARY=prebuilt")

    pause.add_program(found("catatonit"))
    pause.load(PAUSE_IMAGE, command=["catatonit", "-P"])

    redis.add_program(found("redis-server"))
    redis.load(store_image("redis"), "WORKDIR /data", command=["redis-server", "--protected-mode", "no"])

    programs = found("initdb").resolve().parent
    postgres.add_program(found("setpriv"))
    for program in ("initdb", "postgres"):
        postgres.add(programs / program)
    for path in (*run(programs / "pg_config", "--sharedir", "--pkglibdir").split(), "/usr/share/zoneinfo/UTC"):
        postgres.add(Path(path), leaving=["bitcode", "llvmjit*", "man"])
    postgres.load(
        store_image("postgres"), f"ENV PATH=/bin:{programs}", "STOPSIGNAL SIGINT", command=["sh", "-c", POSTGRES]
    )

    library = Path(sysconfig.get_path("stdlib", vars={"installed_base": sys.base_prefix}))
    worker.add_program(Path(sys.executable).resolve(), "python")
    worker.add(library, f"/python/lib/{library.name}", ["site-packages", "test", "config-*", "idlelib", "*.opt-?.pyc"])
    worker.add(Path(sysconfig.get_path("purelib")), "/app", ["pip", "setuptools"])
    worker.add(ROOT / "tests/e2e/jobs", "/app/jobs")
    worker.add(Path("/usr/share/zoneinfo/UTC"))
    worker.load(WORKER_IMAGE, "ENV PYTHONHOME=/python", "WORKDIR /app", "USER 65534", command=["python"])
