"""Small designs, rendered."""

from pathlib import Path

from fabriclab.model.topology import FRR_CONF
from fabriclab.render.build import build
from fabriclab.render.policy import Policy
from tests.designs import FAMILIES


def design_of(kind="bag", **fabric):
    chosen = FAMILIES[kind]
    return chosen.build("test", chosen.parameters.model_validate({"kind": kind, **fabric}))


def built(design=None, injectors=(), folder=Path(), **policy):
    return build(design or design_of(), Policy.model_validate(policy), injectors, folder)


def config(topology, node):
    return topology.nodes[node].files[FRR_CONF].content.decode()
