"""Small topologies, written as a user would write them."""

import json

from fabriclab.backends.base import BackendOptions
from fabriclab.harness.client import SupervisorClient
from fabriclab.labfile.load import load_lab
from fabriclab.model.scenario import StepSpec


def write_lab(folder, nodes, links, files, name="backend"):
    for path, content in files.items():
        (folder / path).write_text(content, newline="")
    nodes = {node: {"kind": "linux", "image": "fabriclab:latest"} | settings for node, settings in nodes.items()}
    topology = {"nodes": nodes, "links": [{"endpoints": link.split()} for link in links]}
    file = folder / f"{name}.clab.yml"
    file.write_text(json.dumps({"name": name, "topology": topology}, indent=1))
    return file


def router(config, daemons="daemons", binds=(), **settings):
    return {"binds": [f"{config}:/etc/frr/frr.conf", f"{daemons}:/etc/frr/daemons", *binds], **settings}


def start(file, **options):
    return SupervisorClient.start(load_lab(str(file)), BackendOptions(**options))


def shell(live, node, script):
    done = live.run(node, ["sh", "-c", script])
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def act(live, action):
    record = live.perform(StepSpec("step", action))
    assert not record.unsettled
    return record.snapshot


def problems(live, node, kind):
    return [problem for problem in live.recording().baseline.snapshot.nodes[node].problems if problem.kind == kind]
