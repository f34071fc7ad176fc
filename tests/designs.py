"""Designs for tests, from the keys of a lab file's `fabric:` mapping."""

from fabriclab.topologies.family import installed_families, load_family

FAMILIES = {kind: load_family(point) for kind, point in installed_families().items()}


def parameters_of(kind, **keys):
    return FAMILIES[kind].parameters.model_validate({"kind": kind, **keys})


def design_of(kind, **keys):
    return FAMILIES[kind].build("lab", parameters_of(kind, **keys))


def neighbours(design, node):
    """Each neighbour once, in the order of the node's ports."""
    return list(dict.fromkeys(design.fabric.peer_of[port].node for port in design.fabric.ports_of[node]))


def links_between(design, first, second):
    return [link for link in design.fabric.links if {link.a.node, link.b.node} == {first, second}]
