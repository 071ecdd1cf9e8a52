"""A certificate authority for one run."""

from dataclasses import dataclass
from pathlib import Path

from suite.processes import run

REQUEST = ("openssl", "req", "-x509", "-nodes", "-days", "2", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")


@dataclass(frozen=True)
class Identity:
    ca: Path
    cert: Path
    key: Path

    def files(self) -> dict[str, str]:
        """The contents, under the names that a Kubernetes TLS Secret uses."""
        return {path.name: path.read_text() for path in (self.ca, self.cert, self.key)}


class Authority:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True)
        self._folder = folder
        self._cert, self._key = folder / "ca.crt", folder / "ca.key"
        run(*REQUEST, "-subj", f"/CN={folder.name}", "-out", self._cert, "-keyout", self._key)

    def issue(self, name: str, *hosts: str, group: str = "e2e") -> Identity:
        """Makes a folder with ca.crt, tls.crt and tls.key, good for a server or a client."""
        folder = self._folder / name
        folder.mkdir()
        identity = Identity(folder / "ca.crt", folder / "tls.crt", folder / "tls.key")
        identity.ca.write_bytes(self._cert.read_bytes())
        extensions = (
            "basicConstraints=critical,CA:FALSE",
            "extendedKeyUsage=serverAuth,clientAuth",
            "subjectAltName=" + ",".join(f"{'IP' if host[0].isdigit() else 'DNS'}:{host}" for host in hosts or [name]),
        )
        run(
            *REQUEST,
            *("-subj", f"/O={group}/CN={name}", "-CA", self._cert, "-CAkey", self._key),
            *("-out", identity.cert, "-keyout", identity.key),
            *(part for extension in extensions for part in ("-addext", extension)),
        )
        return identity
