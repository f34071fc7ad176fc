"""A real registry on loopback, and images to put into it."""

import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.machine import require

OCI = "application/vnd.oci.image"


class Registry:
    def __init__(self, address, storage):
        self.address, self.storage = address, storage

    def push(self, name, *layers, options=()):
        """Each layer is a list of entries. Returns the image's full name."""
        with tempfile.TemporaryDirectory() as folder:
            _write_layout(Path(folder), [_archive(entries) for entries in layers])
            target = f"docker://{self.address}/{name}"
            copy = ["skopeo", "copy", "--quiet", "--dest-tls-verify=false", *options, f"oci:{folder}", target]
            subprocess.run(copy, check=True)
        return f"{self.address}/{name}"


@contextmanager
def running_registry(folder, **settings):
    for program in ("docker-registry", "skopeo", "umoci"):
        require(shutil.which(program), f"{program}; `.ci/prepare` installs it")
    storage = {"filesystem": {"rootdirectory": str(folder / "storage")}}
    config = {"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:0"}, **settings}
    (folder / "registry.yml").write_text(json.dumps(config))
    serve = ["docker-registry", "serve", folder / "registry.yml"]
    quiet = {"PATH": os.environ["PATH"], "OTEL_TRACES_EXPORTER": "none"}  # It takes REGISTRY_* for its own settings.
    with subprocess.Popen(serve, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=quiet) as server:
        try:
            address = next(found[1] for line in server.stderr if (found := re.search(r"listening on ([\d.:]+)", line)))
            subprocess.Popen(["cat"], stdin=server.stderr, stdout=subprocess.DEVNULL).returncode = 0  # Ends with it.
            yield Registry(address, folder / "storage")
        finally:
            server.kill()


def entry(name, content=b"", mode=0o755, kind=tarfile.REGTYPE, **fields):
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.type = len(content), mode, kind
    for field, value in fields.items():
        setattr(member, field, value)
    return member, content


def link(name, target):
    return entry(name, kind=tarfile.SYMTYPE, linkname=str(target))


def frr_layers(system="/"):
    """The FRR of a Debian system, laid out as in FRR's own Alpine images.

    /bin, /sbin and /lib are folders of their own. Each tool, `ip` too, is an absolute link to busybox.
    """
    require(shutil.which("busybox"), "busybox; `.ci/prepare` installs it")
    system = Path(system)
    applets = subprocess.run(["busybox", "--list"], capture_output=True, text=True, check=True).stdout.split()
    folders = {"env": "usr/bin", "tee": "usr/bin", "ip": "sbin", "sysctl": "sbin", "chroot": "usr/sbin"}
    base = [entry("bin/busybox", Path(shutil.which("busybox")).read_bytes()), link("var/run", "/run")]
    base += [link(f"{folders.get(name, 'bin')}/{name}", "/bin/busybox") for name in applets if name != "busybox"]
    patterns = [f"usr/lib/frr/{daemon}" for daemon in ("mgmtd", "zebra", "staticd", "bgpd")]
    patterns += ["usr/bin/vtysh", "usr/lib/*/security/pam_permit.so", "lib/*/security/pam_permit.so"]
    programs = [f"/{path.relative_to(system)}" for pattern in patterns for path in system.glob(pattern)]
    inside = ["unshare", "--map-root-user", f"--root={system}"] if system != Path("/") else []
    script = 'for each; do /lib*/ld-linux-*.so.? --list "$each"; done'
    linked = subprocess.run([*inside, "sh", "-c", script, "sh", *programs], capture_output=True, text=True).stdout
    libraries = sorted(set(re.findall(r"(/\S+) \(0x", linked)))
    contents = subprocess.run(
        [*inside, "tar", "-chf-", "--hard-dereference", *programs, *libraries], capture_output=True
    )
    frr = []
    with tarfile.open(fileobj=io.BytesIO(contents.stdout)) as archive:
        for member in archive:
            content = archive.extractfile(member).read()
            if f"/{member.name}" in programs:
                frr.append(entry(member.name, content))
            else:
                stored = f"usr/lib/{Path(member.name).name}.0.0"
                frr += [entry(stored, content), link(member.name, f"/{stored}")]
    return base, frr


def _archive(entries):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for member, content in entries:
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def _write_layout(folder, layers):
    (folder / "blobs/sha256").mkdir(parents=True)

    def blob(kind, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(content).hexdigest()
        (folder / "blobs/sha256" / digest).write_bytes(content)
        return {"mediaType": f"{OCI}.{kind}", "digest": f"sha256:{digest}", "size": len(content)}

    stored = [blob("layer.v1.tar", layer) for layer in layers]
    rootfs = {"type": "layers", "diff_ids": [each["digest"] for each in stored]}
    config = blob("config.v1+json", {"architecture": "amd64", "os": "linux", "rootfs": rootfs})
    manifest = blob("manifest.v1+json", {"schemaVersion": 2, "config": config, "layers": stored})
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [manifest]}))
    (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
